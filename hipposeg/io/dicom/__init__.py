"""DICOM: sort files into series, choose one, and read it. No message quotes a patient field."""
