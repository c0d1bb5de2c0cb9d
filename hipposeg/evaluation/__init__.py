"""Scoring masks against reference masks. Nothing here imports torch."""
