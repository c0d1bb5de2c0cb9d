"""Each capsule equation against a twin written with plain loops."""

import itertools
import math

import numpy as np
import pytest
import torch

from hipposeg.nn import capsules as caps


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def loop_squash(s):
    norm = math.sqrt(sum(x * x for x in s))
    return np.array([norm**2 / (1 + norm**2) * x / norm for x in s])


def loop_route(votes, scale=1.0, rounds=3):
    """votes[i][j] is child i's vote for parent j."""
    children, parents = range(len(votes)), range(len(votes[0]))
    b = np.zeros((len(children), len(parents)))
    for _ in range(rounds):
        c = [[math.exp(b[i, j]) / sum(map(math.exp, b[i])) for j in parents] for i in children]
        v = [loop_squash(scale * sum(c[i][j] * votes[i][j] for i in children)) for j in parents]
        for i, j in itertools.product(children, parents):
            b[i, j] += votes[i][j] @ v[j]
    return np.array(v), np.array(c)


def loop_layer(grid, weight):
    """Route one window (T, d, H, W) through matrices (N, d, J, D). Couplings are (T, H, W, J)."""
    places = list(np.ndindex(grid.shape[0], *grid.shape[2:]))
    votes = [
        [grid[t, :, y, x] @ weight[n, :, j] for j in range(weight.shape[2])]
        for n, (t, y, x) in enumerate(places)
    ]
    v, c = loop_route(votes)
    return v, c.reshape(grid.shape[0], *grid.shape[2:], -1)


def loop_conv(grid, layer):
    """The parents (J, D, H', W'), and the couplings of each window."""
    k, s = layer.kernel, layer.stride
    size = [(n - k) // s + 1 for n in grid.shape[2:]]
    out, couplings = np.zeros((*layer.weight.shape[2:], *size)), {}
    for y, x in np.ndindex(*size):
        window = grid[:, :, y * s : y * s + k, x * s : x * s + k]
        out[:, :, y, x], couplings[y, x] = loop_layer(window, layer.weight.numpy())
    return out, couplings


def close(tensor, array):
    np.testing.assert_allclose(tensor.numpy(), array, atol=2e-5)


def test_squash():
    s = torch.randn(5, 7) * torch.tensor([[0.01], [0.5], [1], [3], [100]])
    close(caps.squash(s), [loop_squash(row) for row in s.numpy()])


def test_squash_and_its_gradient_are_finite_at_zero():
    with torch.enable_grad():
        s = torch.zeros(4, requires_grad=True)
        caps.length(caps.squash(s)).backward()
    assert caps.squash(s).tolist() == [0] * 4
    assert s.grad.isfinite().all()


@pytest.mark.parametrize("rounds", [1, 3])
def test_routing(rounds):
    votes = torch.randn(2, 3, 6, 4)
    routed = caps.route(votes, rounds)
    v, c = loop_route(votes[1].transpose(0, 1).numpy(), rounds=rounds)
    close(routed.capsules[1], v)
    close(routed.couplings[1].T, c)


def test_margin_loss():
    lengths, present = torch.rand(6, 3), (torch.rand(6, 3) > 0.5).float()
    total = 0
    for v, t in zip(lengths.flatten().tolist(), present.flatten().tolist(), strict=True):
        total += t * max(0, 0.9 - v) ** 2 + 0.5 * (1 - t) * max(0, v - 0.1) ** 2
    close(caps.margin_loss(lengths, present), total / 6)


def test_primary_capsules():
    layer, features = caps.PrimaryCapsules(2, 3, 4, kernel=3, stride=2), torch.randn(1, 2, 5, 7)
    grid = layer(features)
    assert grid.shape == (1, 3, 4, 2, 3)
    for t, y, x in np.ndindex(3, 2, 3):
        window = features[0, :, 2 * y : 2 * y + 3, 2 * x : 2 * x + 3]
        s = [
            float((layer.conv.weight[c] * window).sum() + layer.conv.bias[c])
            for c in range(4 * t, 4 * t + 4)
        ]
        close(grid[0, t, :, y, x], loop_squash(s))


def test_class_capsules():
    layer, grid = caps.ClassCapsules(3, 4, (2, 5), 2, 6), torch.randn(2, 3, 4, 2, 5)
    v, c = loop_layer(grid[1].numpy(), layer.weight.numpy())
    close(layer(grid).capsules[1], v)
    close(layer(grid).couplings[1].movedim(1, -1), c)


@pytest.mark.parametrize("rounds", [1, 3])
def test_shared_class_capsules_equal_routing_with_explicit_votes(rounds):
    layer, grid = caps.SharedClassCapsules(3, 4, 2, 6, rounds), torch.randn(2, 3, 4, 2, 5)
    votes = [
        [(grid[1, t, :, y, x] @ layer.weight[t, j]).numpy() for j in range(2)]
        for t, y, x in np.ndindex(3, 2, 5)
    ]
    v, c = loop_route(votes, 1 / math.sqrt(30), rounds)
    close(layer(grid).capsules[1], v)
    close(layer(grid).couplings[1].movedim(1, -1), c.reshape(3, 2, 5, 2))


@pytest.mark.parametrize("stride", [1, 2])
def test_convolutional_capsules(stride):
    layer, grid = caps.ConvCapsules(2, 3, 4, 5, 3, stride), torch.randn(2, 2, 3, 5, 6)
    close(layer(grid).capsules[1], loop_conv(grid[1].numpy(), layer)[0])


@pytest.mark.parametrize("windows", [[], [(3, 1)], [(3, 2)], [(2, 1), (3, 2)], [(2, 1)] * 3])
def test_traceback_at_any_depth_with_borders(windows):
    size, between = (6, 7), []
    for kernel, stride in windows:
        between.append(caps.ConvCapsules(2, 3, 2, 3, kernel, stride))
        between[-1].weight *= 8  # so that the couplings are far from even
        size = tuple((n - kernel) // stride + 1 for n in size)
    stack = caps.CapsuleStack(
        caps.PrimaryCapsules(1, 2, 3, 1), caps.ClassCapsules(2, 3, size, 3, 4), between
    )
    stack.classes.weight *= 8
    features = 3 * torch.randn(2, 1, 6, 7)

    grids, couplings = [stack.primary(features)[1].numpy()], []
    for layer in between:
        grid, c = loop_conv(grids[-1], layer)
        grids.append(grid)
        couplings.append(c)
    v, top = loop_layer(grids[-1], stack.classes.weight.numpy())

    def given(level, t, y, x):
        if level == len(between):
            return top[t, y, x]
        k, s = windows[level]
        shares = [
            sum(c[t, y - s * py, x - s * px, j] * given(level + 1, j, py, px) for j in range(2))
            for (py, px), c in couplings[level].items()
            if 0 <= y - s * py < k and 0 <= x - s * px < k
        ]
        return np.mean(shares, axis=0) if shares else np.zeros(3)

    lengths, traceback = stack(features)
    close(lengths[1], np.linalg.norm(v, axis=1))
    assert np.ptp(top) > 0.2
    for y, x in np.ndindex(6, 7):
        expected = sum(np.linalg.norm(grids[0][t, :, y, x]) * given(0, t, y, x) for t in range(2))
        close(traceback[1, :, y, x], expected)
