"""Repairs, written to a new folder."""
