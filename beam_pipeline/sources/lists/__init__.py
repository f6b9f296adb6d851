"""Label lists and tables: finding their layout, and reading them by it."""
