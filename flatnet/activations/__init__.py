"""The activations: their names, and one table of their formulas."""
