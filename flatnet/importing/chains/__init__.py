"""Build a network from operations that may also choose among features, and run side by side."""
