"""What plugins implement, and how flatnet finds and calls them."""
