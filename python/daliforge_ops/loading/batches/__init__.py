"""Hands the batches to the training loop."""
