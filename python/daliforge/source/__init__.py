"""Fetch, verify and patch DALI trees."""
