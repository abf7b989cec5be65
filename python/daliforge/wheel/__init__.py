"""Read, write, audit and slim wheels."""
