"""A reader of the files that a YAML list names, and a decoder over libtiff."""
