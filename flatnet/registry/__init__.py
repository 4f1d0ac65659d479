"""Find the backends, formats and layouts that are installed."""
