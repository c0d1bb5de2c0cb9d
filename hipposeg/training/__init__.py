"""Training: find pairs, cut them into patches once, fit folds, score them."""
