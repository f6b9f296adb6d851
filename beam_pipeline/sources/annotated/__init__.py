"""Sources whose images come with objects or masks."""
