"""Random training crops: their pose, anatomy and appearance.

Everything here works on a batch (B, C, X, Y, Z) on its own device, and never waits for a value from
it. The host decides only how many crops get each change; their strengths are drawn on the device.
"""
