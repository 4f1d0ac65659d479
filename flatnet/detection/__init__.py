"""Recover how to read a bare vector from a few rows of inputs and outputs."""
