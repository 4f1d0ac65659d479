"""The network and its arithmetic. Nothing here touches a file."""
