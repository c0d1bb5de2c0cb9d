"""The local web page on which a person looks at, corrects and decides each mask of a cohort."""
