"""The MRI contrasts that hipposeg takes."""

CONTRAST_NAMES = {"t1": "T1", "t2": "T2", "flair": "FLAIR"}
CONTRAST_CHOICES = (*CONTRAST_NAMES, "auto")
