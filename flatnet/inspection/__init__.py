"""Look inside a network: its layers and weights, and what each layer gives on some rows."""
