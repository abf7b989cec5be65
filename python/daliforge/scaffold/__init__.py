"""Start a new operator project."""
