"""Chooses the samples of each step."""
