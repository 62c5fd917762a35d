"""The model: a trace as columns, its graph, rank sets and findings."""
