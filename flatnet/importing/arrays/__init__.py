"""Make a network of the arrays in a file that does not say how to read them."""
