"""Meet each row with the state of its file, and with any old record of its image."""
