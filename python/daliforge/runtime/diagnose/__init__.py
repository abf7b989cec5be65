"""Inspect an environment, choose a variant for it, and explain what is wrong with it."""
