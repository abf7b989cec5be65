"""Configuration, pins, vendors and variants."""
