"""Networks. They know tensors, not files; only `weights` touches the disk."""
