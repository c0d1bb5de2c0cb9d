"""The tools that train the shipped weights resume only what the same command began."""

import sys

import pytest
import retrain
import torch
import train_intracranial

from helpers import ROOT


@pytest.fixture
def checkpoint_of(monkeypatch):
    """The file that a tool's command would resume from. Nothing is trained."""

    def stop(task, optimiser, seed, checkpoint, *_):
        raise InterruptedError(checkpoint)

    def run(tool, *arguments):
        monkeypatch.setattr(tool, "fit", stop)
        monkeypatch.setattr(sys, "argv", ["tool", *map(str, arguments), "--device", "cpu"])
        with pytest.raises(InterruptedError) as stopped:
            tool.main()
        return stopped.value.args[0]

    return run


def test_one_protocol_does_not_resume_another(checkpoint_of, tmp_path):
    (tmp_path / "cache").mkdir()
    for name in retrain.PROTOCOLS:
        (tmp_path / "cache" / f"{name}.json").write_text('{"patches": []}')
    flags = ("--init", "harvard-1", "--steps", 9, "--learning-rate", 0.1, "-o", tmp_path / "stage")
    first, again, other = (
        checkpoint_of(retrain, tmp_path, name, *flags)
        for name in ("harvard", "harvard", "freesurfer")
    )
    assert first == again != other


def test_fine_tuning_does_not_resume_a_run_from_scratch(checkpoint_of, monkeypatch, tmp_path):
    monkeypatch.setattr(train_intracranial, "half_heads_of", lambda _: [torch.empty(0)] * 3)
    command = (train_intracranial, tmp_path, "--steps", 9, "-o", tmp_path / "new.safetensors")
    init = ("--init", ROOT / "models" / "intracranial.safetensors")
    first, again, other = (checkpoint_of(*command, *more) for more in (init, init, ()))
    assert first == again != other
