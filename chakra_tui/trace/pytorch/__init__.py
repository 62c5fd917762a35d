"""What the nodes of a converted PyTorch trace mean."""
