"""Changes to a trace as values, and the one rewriter that applies them."""
