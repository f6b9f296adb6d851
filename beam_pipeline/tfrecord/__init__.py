"""Examples, and their framing in TFRecord files."""
