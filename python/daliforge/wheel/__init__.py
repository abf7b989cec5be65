"""Read, write, audit and cut wheels."""
