"""Images that match the Gram matrices of a photograph's features."""
