"""Model files: one module for each format, and the rules that all of them share."""
