"""From the inputs to jobs: find the scans, know them again, and name their masks."""
