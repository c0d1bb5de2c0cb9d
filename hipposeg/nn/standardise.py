"""The one intensity scaling that both training and prediction use."""

from torch import Tensor

# The middle 24 × 40 × 26 mm of a crop. It holds the same anatomy in a tight Decathlon crop and in a
# whole head, whereas the rim holds padding in one, and bone, fat and air in the other.
CORE = (..., slice(4, 20), slice(8, 48), slice(11, 37))
LIMIT_SD = 4.0


def standardise(crops: Tensor) -> Tensor:
    """Scale crops (B, 1, X, Y, Z) by the mean and SD of each one's core. NaN, unseen, becomes 0."""
    core = crops[CORE]
    mean = core.nanmean(dim=(2, 3, 4), keepdim=True)
    sd = (core - mean).square().nanmean(dim=(2, 3, 4), keepdim=True).sqrt()
    return ((crops - mean) / sd).clamp(-LIMIT_SD, LIMIT_SD).nan_to_num(0.0)
