"""Operators that call cuRAND and NPP."""
