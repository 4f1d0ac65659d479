"""The canonical form of a network, and what it is made of."""
