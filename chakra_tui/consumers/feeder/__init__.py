"""The window, batch and v3 feeders, reproduced with their faults."""
