"""Plumbing that every layer uses: atomic writes, subprocesses, pip, TOML and the cache."""
