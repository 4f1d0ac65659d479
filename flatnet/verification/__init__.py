"""Check one model: its backends, its own runtime and its producer's outputs, against the reference."""
