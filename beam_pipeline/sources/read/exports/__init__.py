"""The formats that labelling tools export. Each has a module here, and a line in `table.py`."""
