"""Runs a recipe on the samples of a step, on arrays or in a DALI pipeline."""
