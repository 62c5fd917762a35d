"""The rules, and a verdict for each consumer."""
