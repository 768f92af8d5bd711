"""Images made for experiments."""
