"""Norms: how large a hippocampus is expected to be, for a person's age, sex and head size."""
