"""On a GPU, replayed steps learn what plain steps would."""

import numpy as np
import pytest
import torch

from helpers import write_crops
from hipposeg.models.torch_backend import TorchModel
from hipposeg.models.weights import open_weights
from hipposeg.training import loop
from hipposeg.training.dataset import gather
from hipposeg.training.optimise import Optimiser
from hipposeg.training.replay import Replayer
from hipposeg.training.settings import Settings
from hipposeg.training.task import Segmentation

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def test_a_replay_reads_new_values_and_draws_new_numbers():
    replayer, offset, calls = Replayer(torch.device("cuda")), torch.zeros((), device="cuda"), []

    def work():
        calls.append(None)
        return offset + torch.rand((), device="cuda")

    results = []
    for step in range(6):
        offset.fill_(step)
        results.append(replayer.run(work, step // 3))
    values = torch.stack(results).cpu()
    assert values.floor().tolist() == list(range(6))
    assert (len(set(values.frac().tolist())), len(calls)) == (6, 4)


def test_replayed_training_follows_plain_training(head, tmp_path, monkeypatch):
    cases = gather([write_crops(tmp_path, head, "ab")], None, tmp_path / "cache").cases
    settings = Settings("compact", 60, 0, 0.5, 1e-3, batch_size=8, contrast="any")

    def losses(name):
        network = TorchModel.load(open_weights("decathlon"), "cuda").network
        task = Segmentation(network, [case.patches[0] for case in cases], [], settings)
        optimiser = Optimiser(network, settings.learning_rate, settings.steps)
        return loop.fit(task, optimiser, 0, tmp_path / name).losses

    replayed = losses("replayed")
    monkeypatch.setattr(Replayer, "run", lambda self, work, key: work())
    plain = losses("plain")
    assert np.mean(plain[-10:]) < 0.8 * np.mean(plain[:10])
    np.testing.assert_allclose(replayed, plain, rtol=0.1)
