"""What a backend and a format implement."""
