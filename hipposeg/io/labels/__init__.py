"""What a label image from any tool means. `eval` and `train` both call `read.read_labels`."""
