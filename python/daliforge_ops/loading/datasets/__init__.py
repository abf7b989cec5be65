"""Lists a data set: where each encoded image is, and what its label is."""
