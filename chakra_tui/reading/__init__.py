"""From bytes in any supported form to a TraceModel."""
