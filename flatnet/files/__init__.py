"""Plumbing that model files and batches share."""
