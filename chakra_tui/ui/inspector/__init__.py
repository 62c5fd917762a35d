"""The inspector, and what its three tabs show."""
