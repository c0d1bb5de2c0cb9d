"""Fit one network to patches. Each step draws from its own seed, so a resumed run ends the same."""

import json
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional as F

from hipposeg.core.crop_grid import SHAPE
from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import dice
from hipposeg.io.files import write_atomic
from hipposeg.nn.base import Network
from hipposeg.training.augment import draw as augment
from hipposeg.training.augment.recipe import AUGMENTATIONS, Augmentation
from hipposeg.training.loss import segmentation_loss
from hipposeg.training.optimise import Optimiser
from hipposeg.training.patches import Patch
from hipposeg.training.settings import Settings

# In a small batch of mixed contrasts, batch norm's statistics swing from step to step, whereas
# prediction uses their average. So the last steps of such a run train with the average too.
FROZEN_NORM_SHARE = 0.35
SLICES = 8  # that a planar network sees of each crop
CHECKPOINT_SECONDS = 20
CHECKPOINT_VERSION = 1
RESIDENT_PATCHES = 600  # stay on the device: half a gigabyte at most
VALIDATION_PATCHES, VALIDATIONS = 6, 8  # held-out patches for the learning curve, and its points


@dataclass
class History:
    """The loss at each step, the held-out Dice as (step, Dice), and the processor time used."""

    losses: list[float] = field(default_factory=list)
    held_out: list[tuple[int, float]] = field(default_factory=list)
    seconds: float = 0.0


def fit(
    network: Network,
    patches: Sequence[Patch],
    validation: Sequence[Patch],
    settings: Settings,
    checkpoint: Path,
    on_step: Callable[[int], None],
) -> History:
    """Train in place. `validation` only draws the curve: the last step's weights are kept."""
    device = next(network.parameters()).device
    optimiser = Optimiser(network, settings.learning_rate, settings.steps)
    history = _resume(checkpoint, network, optimiser) if checkpoint.exists() else History()
    recipe = AUGMENTATIONS[settings.contrast]
    per_source = Counter(patch.source for patch in patches)
    odds = np.array([1 / (per_source[patch.source] * len(per_source)) for patch in patches])

    @lru_cache(RESIDENT_PATCHES)
    def resident(patch: Patch) -> list[Tensor]:
        return [torch.from_numpy(array).to(device) for array in patch.load()]

    def tensors(patch: Patch) -> tuple[Tensor, Tensor]:
        image, labels = resident(patch)
        return image.float(), labels / 255

    saved_at = time.monotonic()
    for step in range(len(history.losses), settings.steps):
        started = time.process_time()
        rng = np.random.default_rng([settings.seed, step])
        torch.manual_seed(rng.integers(2**62))
        chosen = [patches[i] for i in rng.choice(len(patches), settings.batch_size, p=odds)]
        crops, target = _batch([tensors(patch) for patch in chosen], recipe, rng)
        if network.planar:  # one slice from each stretch of the crop
            stride = SHAPE[2] // SLICES
            slices = slice(int(rng.integers(stride)), None, stride)
            crops, target = crops[..., slices], target[..., slices]
        network.train()
        if recipe.looks and step >= (1 - FROZEN_NORM_SHARE) * settings.steps:
            _freeze_batch_norm(network)
        with torch.autocast(device.type, torch.bfloat16, optimiser.dtype == torch.bfloat16):
            output = network.on_crops(crops)
        has_parts = torch.tensor([patch.has_parts for patch in chosen], device=device)
        loss = segmentation_loss(output, target, has_parts, settings.margin_weight)
        if not np.isfinite(value := loss.item()):
            raise HipposegError(
                f"The loss became NaN or infinite at step {step + 1}. Start a new run with a lower "
                "--learning-rate or --margin-weight."
            )
        optimiser.step(loss, step)
        history.losses.append(round(value, 4))
        history.seconds += time.process_time() - started
        if validation and (settings.steps - step - 1) % max(settings.steps // VALIDATIONS, 25) == 0:
            some = validation[:: max(1, len(validation) // VALIDATION_PATCHES)][:VALIDATION_PATCHES]
            scores = [_dice(network, *augment.centred(*tensors(patch))) for patch in some]
            history.held_out.append((step + 1, float(np.mean(scores))))
        if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            _save(checkpoint, network, optimiser, history)
            saved_at = time.monotonic()
        on_step(step + 1)
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise HipposegError("The weights became NaN. Start a new run with a lower --learning-rate.")
    return history


def _batch(
    patches: list[tuple[Tensor, Tensor]], recipe: Augmentation, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Augmented crops (B, 1, *SHAPE) and targets (B, 2, *SHAPE), or 3 with an ignore label."""
    # Painted atrophy and surgery follow the outline, which an ignore label leaves partly unknown.
    intact = replace(
        recipe, wide_horn_share=0, shrunk_share=0, resected_share=0, wide_ventricles_share=0
    )
    crops, targets = zip(
        *(augment.draw(*patch, recipe if len(patch[1]) == 2 else intact, rng) for patch in patches),
        strict=True,
    )
    channels = max(map(len, targets))
    padded = [F.pad(target, (0,) * 7 + (channels - len(target),)) for target in targets]
    return torch.stack(crops), torch.stack(padded)


def _freeze_batch_norm(network: Network) -> None:
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm3d):
            layer.eval()


@torch.no_grad()
def _dice(network: Network, crop: Tensor, target: Tensor) -> float:
    background = network.eval().on_crops(crop[None]).logits[0].softmax(dim=0)[0]
    found = (background < 0.5) & (target[2:].sum(dim=0) <= 0.5)
    return dice(found.cpu().numpy(), (target[:2].sum(dim=0) > 0.5).cpu().numpy())


def _save(path: Path, network: Network, optimiser: Optimiser, history: History) -> None:
    state = {f"network.{name}": t for name, t in network.state_dict().items()} | optimiser.state()
    metadata = {"format_version": str(CHECKPOINT_VERSION), "history": json.dumps(asdict(history))}
    tensors = {name: t.cpu().contiguous() for name, t in state.items()}
    write_atomic(path, safetensors.torch.save(tensors, metadata))


def _resume(path: Path, network: Network, optimiser: Optimiser) -> History:
    try:
        with safetensors.safe_open(path, "pt") as file:
            history = History(**json.loads(file.metadata()["history"]))
            # Copies, or the file would stay mapped, and Windows and NFS could not replace it.
            state = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise HipposegError("is damaged. Delete it to start this fold again.", path) from error
    network.load_state_dict({name: state[f"network.{name}"] for name in network.state_dict()})
    optimiser.restore(state)
    return history
