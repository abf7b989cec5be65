"""What the toolkit and the shim must agree on: formats, names and errors."""
