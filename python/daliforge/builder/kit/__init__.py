"""The Python side of the operators that a project declares with the C++ kit.

An editable install gets a copy of this package and of `runtime.contract`, so it imports nothing
else of the toolkit.
"""
