"""What the targets that write code share: the walk over the stages, and formulas as loops and as text."""
