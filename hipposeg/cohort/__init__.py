"""Many scans in one call: plan the names, share out the work, keep records, and report."""
