"""`python -m daliforge_ops bench`: times the input pipeline on the user's own images."""
