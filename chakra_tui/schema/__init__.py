"""The wire format: message classes, and walkers over one record or many."""
