"""Operator wheels, the shim wheel, and DALI from source."""
