"""Find the scans in a folder tree or a zip."""
