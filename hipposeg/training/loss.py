"""The training loss, for labels with and without anterior and posterior parts."""

import torch
from torch import Tensor

from hipposeg.nn.base import Output
from hipposeg.nn.capsules import margin_loss

MAX_IGNORED_SHARE = 0.05  # of a voxel that counts: resampling blurs the ignore label's edge


def segmentation_loss(
    output: Output, target: Tensor, has_parts: Tensor, margin_weight: float
) -> Tensor:
    """Cross-entropy + soft Dice + margin_weight · margin loss.

    `target` (B, 2, X, Y[, Z]) holds the soft anterior and posterior labels. Where `has_parts` (B,)
    is false, or the network has two classes, only their sum counts. A third channel, if there is
    one, holds the ignore label: the voxels under it count for nothing.
    """
    log_p = output.logits.float().contiguous().log_softmax(dim=1)
    target, ignored = target[:, :2], target[:, 2:] > MAX_IGNORED_SHARE
    whole = target.sum(1, keepdim=True)
    log_whole = log_p[:, 1:].logsumexp(dim=1, keepdim=True)
    likelihood = (1 - whole) * log_p[:, :1] + whole * log_whole
    if log_p.shape[1] == 3:
        part = (target * (log_p[:, 1:] - log_whole)).sum(1, keepdim=True)
        likelihood = likelihood + part * has_parts.view(-1, *[1] * (part.ndim - 1))
    p_whole = log_whole.exp()
    if ignored.numel():
        counted = (~ignored).float()
        likelihood = likelihood * counted / counted.mean().clamp(min=1e-3)
        p_whole, whole = p_whole * counted, whole * counted
    dice = (2 * (p_whole * whole).sum() + 1) / (p_whole.square().sum() + whole.square().sum() + 1)
    loss = -likelihood.mean() + 1 - dice
    if output.lengths is None or not margin_weight:
        return loss
    return loss + margin_weight * _recognition_loss(output.lengths, target, ignored, has_parts)


def _recognition_loss(
    lengths: Tensor, target: Tensor, ignored: Tensor, has_parts: Tensor
) -> Tensor:
    """The margin loss of each axial slice. Background is present in all of them."""
    lengths = lengths.movedim(1, -1)
    in_slice = (target.amax(dim=(2, 3)) > 0.5).float().movedim(1, -1)
    always = torch.ones_like(in_slice[..., :1])
    merged = torch.cat([lengths[..., :1], lengths[..., 1:].amax(-1, keepdim=True)], -1)
    present = torch.cat([always, in_slice.amax(-1, keepdim=True)], -1)
    parts_present = torch.cat([always, in_slice], -1)
    if ignored.numel():
        # A class that is not labelled in a slice may lie under its ignore label. A length of 0
        # costs nothing for an absent class, and passes no gradient back.
        is_open = ignored.amax(dim=(2, 3)).movedim(1, -1)
        merged = merged.masked_fill(is_open & (present == 0), 0)
        if lengths.shape[-1] == 3:
            lengths = lengths.masked_fill(is_open & (parts_present == 0), 0)
    if lengths.shape[-1] == 2:
        return margin_loss(merged, present)
    losses = [
        torch.where(
            has_parts[i],
            margin_loss(lengths[i], parts_present[i]),
            margin_loss(merged[i], present[i]),
        )
        for i in range(len(lengths))
    ]
    return torch.stack(losses).mean()
