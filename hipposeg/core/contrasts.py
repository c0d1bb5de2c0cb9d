"""The MRI contrasts that hipposeg takes."""

CONTRAST_NAMES = {"t1": "T1", "t2": "T2", "flair": "FLAIR"}  # the most suitable first
CONTRAST_CHOICES = (*CONTRAST_NAMES, "auto")
