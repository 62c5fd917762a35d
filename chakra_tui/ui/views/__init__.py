"""The views, one module each. They are imported when first shown."""
