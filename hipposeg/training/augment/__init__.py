"""Random training crops: their pose, anatomy and appearance."""
