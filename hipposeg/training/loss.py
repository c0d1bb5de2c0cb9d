"""The training loss, for labels with and without parts, neighbours and an ignore label."""

import torch
from torch import Tensor
from torch.nn import functional as F

from hipposeg.nn.base import Output
from hipposeg.nn.capsules import margin_loss
from hipposeg.training.augment import channels
from hipposeg.training.augment.draw import Batch

MAX_IGNORED_SHARE = 0.05  # of a voxel that counts: resampling blurs the ignore label's edge
SPACE = (2, 3, 4)
NEIGHBOURS_WEIGHT = 0.5  # the hippocampus comes first
# Dice hardly notices a border that is a little too far in or out all round, but a study does.
VOLUME_WEIGHT, PAIR_WEIGHT = 0.15, 0.5
SMALL_ERROR = 0.04  # of a volume: below this, an error's cost is squared
FEW_VOXELS = 200  # added to each volume, so that a resected hippocampus has a ratio too


def segmentation_loss(
    output: Output, batch: Batch, margin_weight: float, with_volumes: bool = False
) -> Tensor:
    """Cross-entropy + soft Dice + margin_weight · margin loss, and the same for the neighbours.

    Where a crop has no parts, or the network has two classes, only the parts' sum counts.
    `with_volumes` adds the error in each crop's volume, and the difference within each pair.
    """
    log_p = output.logits.float().contiguous().log_softmax(dim=1)
    parts, whole = batch.labels[:, channels.PARTS], channels.hippocampus(batch.labels)
    counted = (batch.labels[:, channels.IGNORED] <= MAX_IGNORED_SHARE).float()
    log_background, *log_parts = log_p.split(1, dim=1)
    log_whole = log_parts[0] if len(log_parts) == 1 else torch.logaddexp(*log_parts)
    likelihood = (1 - whole) * log_background + whole * log_whole
    if len(log_parts) == 2:
        part = parts[:, :1] * log_parts[0] + parts[:, 1:] * log_parts[1] - whole * log_whole
        likelihood = likelihood + part * batch.has_parts.view(-1, 1, 1, 1, 1)
    found, whole = log_whole.exp() * counted, whole * counted
    loss: Tensor = -(likelihood * counted).mean() / counted.mean().clamp(min=1e-3)
    loss = loss + _dice_loss(found, whole).sum()
    if with_volumes:
        loss = loss + _volume_loss(found, whole, batch.pairs)
    if output.neighbours is not None:
        room = counted - whole
        loss = loss + NEIGHBOURS_WEIGHT * _neighbours_loss(output.neighbours, batch, room)
    if output.lengths is not None and margin_weight:
        loss = loss + margin_weight * _recognition_loss(output.lengths, batch, counted)
    return loss


def _dice_loss(found: Tensor, wanted: Tensor) -> Tensor:
    """For each channel, over the whole batch."""
    overlap, one, other = (
        (a * b).sum(SPACE).sum(0) for a, b in ((found, wanted), (found, found), (wanted, wanted))
    )
    return 1 - (2 * overlap + 1) / (one + other + 1)


def _volume_loss(found: Tensor, wanted: Tensor, pairs: int) -> Tensor:
    """Both scans of a pair give way. Were the better one held fixed, all volumes would drift."""
    ours, theirs = (
        (2.5 * share - 0.75).clamp(0, 1).sum(SPACE) + FEW_VOXELS for share in (found, wanted)
    )
    error = (ours / theirs).log()
    loss = VOLUME_WEIGHT * F.smooth_l1_loss(error, torch.zeros_like(error), beta=3 * SMALL_ERROR)
    if not pairs:
        return loss
    first, second = error[:pairs], error[-pairs:]
    gap = F.smooth_l1_loss(second, first, beta=SMALL_ERROR, reduction="sum")
    return loss + PAIR_WEIGHT * gap * 2 / len(error)


def _neighbours_loss(logits: Tensor, batch: Batch, room: Tensor) -> Tensor:
    """The logits share out the `room` that the hippocampus leaves.

    A neighbour that a crop's labels do not draw may lie anywhere that they leave empty.
    """
    p = logits.float().contiguous().softmax(dim=1)[:, 1:]
    is_known = batch.has_neighbours[..., None, None, None]
    wanted = batch.labels[:, channels.NEIGHBOURS] * is_known * (room > 0)
    p = p * is_known
    rest, p_rest = room - wanted[:, :1] - wanted[:, 1:], 1 - p[:, :1] - p[:, 1:]
    likelihood = (wanted * (p + 1e-6).log()).sum() + (rest.relu() * (p_rest + 1e-6).log()).sum()
    return _dice_loss(p * room, wanted).mean() - likelihood / room.numel()


def _recognition_loss(lengths: Tensor, batch: Batch, counted: Tensor) -> Tensor:
    """The margin loss of each axial slice. Background is present in all of them."""
    lengths = lengths.movedim(1, -1)  # (B, Z, K)
    in_slice = (batch.labels[:, channels.PARTS].amax(dim=(2, 3)) > 0.5).float().movedim(1, -1)
    whole = torch.cat([lengths[..., :1], lengths[..., 1:].amax(-1, keepdim=True)], -1)
    is_open = counted.amin(dim=(2, 3)).movedim(1, -1) == 0

    def loss_of(own: Tensor, classes: Tensor, is_wanted: Tensor) -> Tensor:
        # A class that is not labelled in a slice may lie under its ignore label. A length of 0
        # costs nothing for an absent class, and passes no gradient back.
        present = F.pad(classes, (1, 0), value=1) * is_wanted
        return margin_loss(own.masked_fill((is_open & (present == 0)) | ~is_wanted, 0), present)

    by_parts = batch.has_parts.view(-1, 1, 1) & (lengths.shape[-1] == 3)
    loss = loss_of(whole, in_slice.amax(-1, keepdim=True), ~by_parts)
    return loss + loss_of(lengths, in_slice, by_parts) if lengths.shape[-1] == 3 else loss
