"""Images in every supported format come in as a `Scan`; masks go out as NIfTI."""
