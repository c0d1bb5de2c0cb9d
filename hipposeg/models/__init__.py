"""Named weights, their description, and the back ends that run them."""
