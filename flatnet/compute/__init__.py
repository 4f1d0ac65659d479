"""What a network computes: the reference, the same in NumPy, and how far rounding may move either."""
