"""Runs a recipe on the samples of a step, in a DALI pipeline."""
