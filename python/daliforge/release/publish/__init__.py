"""Upload wheels to an index server."""
