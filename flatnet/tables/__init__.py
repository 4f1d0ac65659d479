"""Batches in and out, one block of rows at a time."""
