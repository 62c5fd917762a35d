"""What traces come in: files, pipes, compression, archives and folders."""
