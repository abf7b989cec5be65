"""The operators on arrays: finding their memory, and making their outputs."""
