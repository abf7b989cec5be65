"""Hands the batches to the training loop."""

from .forks import spare_inherited_garbage

spare_inherited_garbage()
