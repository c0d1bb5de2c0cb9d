"""The checks behind a verdict. Each is a function that yields findings; `quality` runs them."""
