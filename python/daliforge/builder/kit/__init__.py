"""The Python side of the operators that a project declares with the C++ kit."""
