"""How many processes the work may use, and where they run."""
