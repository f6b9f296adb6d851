"""Count what was written, refuse or publish it, and clear up."""
