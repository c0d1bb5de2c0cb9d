"""The voxel grid that every network sees, round one hippocampus.

x runs lateral to medial, y back to front, and z upwards through the axial slices.
"""

SHAPE = (24, 56, 48)
SPACING_MM = (1.5, 1.0, 1.0)
