"""The local web page on which a person accepts or rejects each mask of a cohort."""
