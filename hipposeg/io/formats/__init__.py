"""One reader for each image format other than DICOM, and the NIfTI writer."""
