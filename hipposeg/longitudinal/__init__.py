"""How much each hippocampus changed between scans of one person."""
