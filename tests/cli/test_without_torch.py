"""An Intel Mac has no torch, and importing it elsewhere takes longer than a scan does."""

import json
import os
import re
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from helpers import ROOT, assert_refused, save
from hipposeg.cli.app import COMMANDS

# Runs each command in one process that seems to have a GPU, and marks where each ends.
IN_TURN = """
import json, sys
from hipposeg.cli.app import main
from hipposeg.models import devices

devices._has_gpu_driver = lambda: True
for sys.argv[1:] in json.loads(sys.argv[1]):
    try:
        main()
    except SystemExit as end:
        assert not end.code, sys.argv
    print("ended", file=sys.stderr)
"""


def test_only_train_imports_torch_even_beside_a_gpu_and_segmenting_needs_no_scipy(head, tmp_path):
    scan = str(save(tmp_path / "raw/sub-1/anat/sub-1_T1w.nii", head.data, head.grid))
    commands = [
        ["predict", scan, "-o", "m.nii"],
        ["bids", "raw", "out", "participant"],
        ["recheck", "out"],
        ["change", scan, scan],
        ["report", scan, "-o", "page.svg"],
        ["explain", scan, "-o", "why.png", "--slices", "24"],
        ["eval", "m.nii", "m.nii"],
        ["models"],
        # The first never ends, and the second needs controls. `lint-imports` follows their imports.
        *([name, "--help"] for name in ("review", "norms", "train")),
    ]
    assert {command[0] for command in commands} == set(COMMANDS)
    logged = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}  # the workers log their imports too
    command = [sys.executable, "-c", IN_TURN, json.dumps(commands)]
    ran = subprocess.run(command, text=True, cwd=tmp_path, env=logged, capture_output=True)
    assert ran.returncode == 0, ran.stderr[-1000:]
    imports = [set(re.findall(r"\| +(\S+)\n", log)) for log in ran.stderr.split("\nended")]
    assert "torch" not in set.union(*imports)
    assert "onnxruntime" in imports[0] & imports[1]
    assert not {"scipy.ndimage", "scipy.fft", "scipy.special"} & (imports[0] | imports[1])


@pytest.mark.parametrize(
    ("system", "words"), [("darwin", "Intel Macs"), ("linux", "pip install torch")]
)
def test_what_needs_torch_says_so(cli, head, monkeypatch, system, words):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr("hipposeg.models.devices.sys", type("sys", (), {"platform": system}))
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    assert_refused(cli("train", "--data", "."), "train needs torch", words)
    ran = cli("predict", head.path, "-o", "m.nii", "--device", "cuda:9")
    assert_refused(ran, "--device cuda:9 needs torch", words, "--device cpu")


def test_pip_asks_for_torch_everywhere_but_on_an_intel_mac():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    (torch,) = (wanted for wanted in map(Requirement, listed) if wanted.name == "torch")
    machines = [("darwin", "x86_64"), ("darwin", "arm64"), ("linux", "x86_64"), ("win32", "AMD64")]
    assert [
        torch.marker.evaluate({"sys_platform": system, "platform_machine": machine})
        for system, machine in machines
    ] == [False, True, True, True]
