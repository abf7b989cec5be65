"""Says what happens to each image, as a list of stages."""
