"""The Python side of the operators that a project declares with the C++ kit.

An editable install gets a copy of this package, so it imports nothing else of the toolkit.
"""
