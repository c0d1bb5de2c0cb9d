"""How much each hippocampus changed between scans of one person. See `docs/change.md`."""
