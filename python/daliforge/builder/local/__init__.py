"""What `pip install .` builds: the shim and one variant together, for this machine."""
