from dataclasses import replace

import numpy as np
import pytest
import torch
from gpu_check import RADIUS_MM, round_head

from hipposeg.core.geometry import Volume, affine, transform
from hipposeg.nn.compact import CompactTrCapsNet
from hipposeg.pipeline import half_heads
from hipposeg.pipeline.registration.flatten import flattened
from hipposeg.training import loop
from hipposeg.training.heads import maps, scanning, task
from hipposeg.training.optimise import Optimiser


@pytest.fixture(scope="module")
def ball():
    return round_head()


def test_painted_heads_vary_in_size_and_lie_as_left_halves(ball):
    torch.manual_seed(0)
    crops, truth = task.draw(ball, 4)
    assert crops.shape == (4, 1, 24, 56, 48) and crops.isfinite().all()
    volumes_mm3 = truth[:, 0].sum((1, 2, 3)) * half_heads.SPACING_MM**3
    sizes = volumes_mm3 / (2 / 3 * np.pi * RADIUS_MM**3)
    assert ((sizes > 0.55) & (sizes < 1.7)).all() and sizes.std() > 0.05
    assert truth[:, 0, -1, 28, 24].min() > 0.99 and truth[:, 0, 0].max() == 0
    assert truth.sum(1).max() < 1.1


def test_training_flattens_a_head_as_registration_does(head):
    scan = np.ascontiguousarray(head.data / head.data.max())
    expected = flattened(Volume(scan, affine(2 * np.eye(3)))).data
    found = scanning.flattened(torch.from_numpy(scan)[None, None])[0, 0].numpy()
    assert np.median(np.abs(found - expected)[expected > 0.5]) < 0.02


def test_a_few_steps_lower_the_loss(ball, monkeypatch, tmp_path):
    monkeypatch.setattr(task, "POOL_BATCHES", 1)
    monkeypatch.setattr(task, "PASSES", 5)
    monkeypatch.setattr(task, "FROZEN_NORM_SHARE", 0)
    torch.manual_seed(0)
    network = CompactTrCapsNet(width=8)
    heads = task.PaintedHeads(network, ball, steps=5, batch_size=1, seed=0)
    losses = loop.fit(heads, Optimiser(network, 8e-3, 5), 0, tmp_path / "checkpoint").losses
    assert losses[-1] < 0.9 * losses[0]


def test_a_step_sees_the_same_heads_wherever_the_run_began(ball, monkeypatch):
    monkeypatch.setattr(task, "POOL_BATCHES", 1)
    network = CompactTrCapsNet(width=8)

    def loss_at_last(steps):
        heads = task.PaintedHeads(network, ball, steps=100, batch_size=1, seed=0)
        for step in steps:
            heads.begin(step)
        return heads.loss(None).item()

    assert loss_at_last([0, task.PASSES]) == loss_at_last([task.PASSES]) != loss_at_last([0])


def test_a_step_leaves_nothing_on_the_cpu_and_never_waits(ball, monkeypatch):
    """`meta` tensors hold no values. Reading one raises, and so does a stray one on the CPU."""
    monkeypatch.setattr(task, "POOL_BATCHES", 1)
    network = CompactTrCapsNet(width=8).to("meta")
    source = maps.HalfHeads(*(layer.to("meta") for layer in ball))
    heads = task.PaintedHeads(network, source, steps=10, batch_size=2, seed=0)
    assert loop.take_step(heads, Optimiser(network, 0.01, 10), 0, 9).is_meta


def test_the_head_is_cut_where_its_grid_says(intact):
    image = intact.registration.image
    places = transform(image.voxel_to_world, np.moveaxis(np.indices(image.data.shape), 0, 3))
    ramp = Volume((500 + places @ [1, 2, 3]).astype(np.float32), image.voxel_to_world)
    head = half_heads.cut(replace(intact.registration, image=ramp))
    head_mm = transform(head.voxel_to_world, np.moveaxis(np.indices(head.data.shape), 0, 3))
    voxels = transform(np.linalg.inv(image.voxel_to_world), head_mm)
    depth = np.minimum(voxels, np.subtract(image.data.shape, 1) - voxels).min(axis=-1)
    is_within = depth > 1  # of the outermost voxels' centres
    assert is_within.mean() > 0.5
    expected = 500 + head_mm[is_within] @ [1, 2, 3]
    np.testing.assert_allclose(head.data[is_within], expected, atol=0.01)
    assert head.data[depth > 0.01].all() and not head.data[depth < -1].any()


def test_halves_are_joined_as_they_were_split():
    head = np.arange(24).reshape(6, 4)
    left, right = half_heads.halves(head)
    assert right[0, 0] == head[-1, 0] and (half_heads.joined(left, right) == head).all()
