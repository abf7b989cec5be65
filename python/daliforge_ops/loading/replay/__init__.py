"""Carries a recorded batch from a worker to the training process, and computes it there."""
