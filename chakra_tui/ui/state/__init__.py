"""What is open, and what is kept from one run to the next."""
