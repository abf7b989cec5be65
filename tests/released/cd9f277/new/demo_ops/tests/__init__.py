"""These tests travel in the shim: `python -m demo_ops test` runs them on any host."""
