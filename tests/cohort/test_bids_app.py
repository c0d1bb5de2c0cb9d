"""The command line of a BIDS App, as the containers give it. No container is built."""

import itertools
import json
import re
import shlex
import tomllib
from contextlib import nullcontext
from pathlib import Path

import pytest
from safetensors import safe_open

from cohort.folders import table
from helpers import ROOT
from hipposeg.cli.app import COMMANDS
from hipposeg.cli.bids_app import with_subcommand
from hipposeg.cohort.workers import Hardware

DOCKERFILE, APPTAINER = (
    (ROOT / "containers" / name).read_text() for name in ("Dockerfile", "Apptainer.def")
)
ENTRY_POINTS = {
    "docker": json.loads(re.search(r"^ENTRYPOINT (.*)", DOCKERFILE, re.MULTILINE)[1]),
    "apptainer": shlex.split(re.search(r'%runscript\s+exec (.*) "\$@"', APPTAINER)[1]),
}
COPIED = {
    "docker": [
        name for line in re.findall(r"\n(?:COPY|ADD) (.*) ", DOCKERFILE) for name in line.split()
    ],
    "apptainer": re.findall(r"(\S+) /opt", re.search(r"%files([^%]*)", APPTAINER)[1]),
}


@pytest.mark.parametrize("engine", COPIED)
def test_a_container_gets_the_wheels_weights_and_no_others(engine):
    named = [path for name in COPIED[engine] for path in ROOT.glob(name)]
    files = {file for path in named for file in (path, *path.rglob("*"))}
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    weights = {file for file in files if file.suffix == ".safetensors"}
    assert weights == {ROOT / name for name in build["targets"]["wheel"]["force-include"]}
    licences = {safe_open(file, "numpy").metadata()["licence"] for file in weights}
    assert [one for one in licences if re.search("BY-NC|non-commercial", one)] == []


@pytest.mark.parametrize(("engine", "root"), [("docker", "raw"), ("apptainer", "bids")])
def test_the_entry_point_takes_the_customary_call(cli, drawing, monkeypatch, engine, root):
    program, *fixed = ENTRY_POINTS[engine]
    for number, (person, visit) in enumerate(itertools.product("123", "ab")):
        folder = Path(root, f"sub-{person}", f"ses-{visit}", "anat")
        folder.mkdir(parents=True)
        (folder / f"sub-{person}_ses-{visit}_T1w.nii.gz").write_text(str(number))
    used = []
    monkeypatch.setattr(Hardware, "workers", lambda self: used.append(self) or nullcontext(drawing))
    flags = "--participant_label 1 3 --session-id b a --skip_bids_validator -w work --n_cpus 8"
    ran = cli(*fixed, root, "out", "participant", *flags.split(), "--mem_mb", "1500")
    assert (program, ran.code, len(table())) == ("hipposeg", 0, 4), ran.err
    assert (used[0].threads, used[0].jobs, Path("work").exists()) == (8, 3, False)
    flags = "--nprocs 8 --omp-nthreads 4 --mem 8G --skip-bids-validation --notrack"
    assert (cli(*fixed, *flags.split(), root, "out", "participant").code, used[-1].jobs) == (0, 2)
    assert cli(*fixed, root, "out", "group").out.startswith("6 ok")
    assert "'participant', 'group'" in cli(*fixed, f"./{root}", "out", "session").err


@pytest.mark.parametrize(
    "line",
    [
        *("", "--version", "-v predict in -o group", "predcit in -o out", "eval pred group"),
        *("bids bids out participant", "bids raw group participant", "train --data group"),
    ],
)
def test_other_calls_are_left_as_they_are(drawing, line):
    for folder in ("bids/sub-1", "train/sub-1"):
        Path(folder).mkdir(parents=True)
    assert with_subcommand(line.split(), COMMANDS) == line.split()
