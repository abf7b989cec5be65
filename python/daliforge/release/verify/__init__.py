"""Test wheels on their target machine, and read the reports."""
