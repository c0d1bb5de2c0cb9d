"""Numbers from a mask, whoever drew it."""
