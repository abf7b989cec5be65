"""Fetch, verify and unpack DALI wheels."""
