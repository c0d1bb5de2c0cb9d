"""What everything else stands on: errors, geometry and thread limits."""
