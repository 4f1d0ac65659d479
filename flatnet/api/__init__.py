"""The functions that users call. Each command of the command line is one of them."""
