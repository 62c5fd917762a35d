"""Length-prefixed protobuf records, of every schema generation."""
