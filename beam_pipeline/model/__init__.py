"""Values only: nothing here reads or writes a file."""
