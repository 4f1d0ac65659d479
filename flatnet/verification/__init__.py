"""Decide whether several ways of running a network are the same network."""
