"""These tests travel in the shim: `python -m my_ops test` runs them on any host."""
