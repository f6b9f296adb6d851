"""From an `ImageRef` to its version and its bytes."""
