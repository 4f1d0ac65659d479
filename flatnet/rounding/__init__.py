"""Outputs to so many digits, with the same result from every backend."""
