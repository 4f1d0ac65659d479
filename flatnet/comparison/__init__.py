"""Decide whether two models are the same network."""
