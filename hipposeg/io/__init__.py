"""Files in and out: image formats, label images, case names, tables and atomic writes."""
