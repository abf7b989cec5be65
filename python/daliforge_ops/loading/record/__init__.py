"""Records what the user's code does to a JPEG's pixels, in place of computing them."""
