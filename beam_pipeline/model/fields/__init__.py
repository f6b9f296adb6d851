"""The parts of a record. Each kind of field owns its features, and how they are encoded and checked."""
