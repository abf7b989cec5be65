"""A sample of a stored project."""
