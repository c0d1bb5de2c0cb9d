"""Make `stored_0_2/` with the commit that was released as 0.2.0. See README.md beside this file.

Usage: python make_stored_0_2.py CHECKOUT STUDY

CHECKOUT is a checkout of the release, and STUDY a folder that does not exist yet.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import nibabel as nib
import numpy as np
from dicom_series import write_series
from make_stored import hipposeg, python, save
from scipy import ndimage

HERE = Path(__file__).resolve().parent
SCAN = HERE / "stored" / "scans" / "a.nii.gz"
FIRST, LATER = (f"raw/sub-01/ses-{n}/anat/sub-01_ses-{n}_T1w.nii.gz" for n in (1, 2))
STOP_BEFORE_LAST_STEP = """
import itertools
from hipposeg.cli.app import main
from hipposeg.training import loop

calls, take_step = itertools.count(1), loop.Optimiser.step
def step(*arguments):
    if next(calls) == 4:
        raise KeyboardInterrupt
    take_step(*arguments)
loop.CHECKPOINT_SECONDS, loop.Optimiser.step = 0, step
main()
"""
USE_THE_API = f"""
import dataclasses, json
from pathlib import Path
import hipposeg

hipposeg.predict({FIRST!r}).save("single/saved.nii.gz")
change = hipposeg.change({FIRST!r}, {LATER!r}, years=2)
Path("change.json").write_text(json.dumps(dataclasses.asdict(change), indent=1) + "\\n")
"""
RUN_EVERY_ARCHITECTURE = f"""
import json, sys, tempfile
from pathlib import Path
from hipposeg.models.backends import shared_model
sys.path.append({str(HERE)!r})
from patterned_weights import LAYERS, output_sums, patterned_tensors, save_weights

with tempfile.TemporaryDirectory() as folder:
    files = {{a: save_weights(patterned_tensors(a), a, Path(folder, a)) for a in LAYERS}}
    print(json.dumps({{a: output_sums(shared_model(file)) for a, file in files.items()}}, indent=1))
"""


def scan_of(number):
    return f"raw/sub-0{number}/anat/sub-0{number}_T1w.nii.gz"


def write(path, *lines):
    Path(path).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def shrunk_towards(data, centre):
    """The head with about 6% less volume near `centre`, which is in voxels."""
    offsets = np.indices(data.shape) - np.reshape(centre, (3, 1, 1, 1))
    nearness = np.exp(-((offsets**2).sum(axis=0) ** 2) / 16**4)
    return ndimage.map_coordinates(data, np.indices(data.shape) + 0.02 * nearness * offsets)


def make_scans(data, mask, grid):
    """A BIDS data set of six scans, and its people's made-up ages."""
    cavity = ndimage.binary_dilation(mask == 53, iterations=2)
    fluid = np.random.default_rng(0).normal(14, 2, data.shape)
    thick = grid @ np.diag([2, 1, 1, 1])
    for path, voxels, voxel_to_world in [
        (FIRST, data, grid),
        (LATER, shrunk_towards(data, ndimage.center_of_mass(mask == 17)), grid),
        (scan_of(2), data[::-1], grid),
        (scan_of(3), data[::2], thick),
        (scan_of(4), np.where(cavity, fluid, data), grid),
        (scan_of(5), data[::-2], thick),
    ]:
        save(path, np.rint(voxels).clip(0), voxel_to_world)
    write("raw/dataset_description.json", json.dumps({"Name": "Example", "BIDSVersion": "1.10.0"}))
    people = ["sub-01 60 M CN", "sub-02 71 F AD", "sub-03 55 F CN", "sub-04 34 M TLE"]
    table = ["participant_id age sex group", *people, "sub-05 n/a M CN"]
    write("raw/participants.tsv", *(line.replace(" ", "\t") for line in table))
    visits = ["session_id acq_time age", "ses-1 2021-03-01 60", "ses-2 2023-03-01 62"]
    write("raw/sub-01/sub-01_sessions.tsv", *(line.replace(" ", "\t") for line in visits))
    write(
        "people.csv",
        "participant_id,session_id,age,sex,group",
        *("01,ses-1,60,M,CN", "01,ses-2,62,M,CN", "02,,71,F,AD", "03,,55,F,CN"),
        *("04,,34,M,TLE", "05,,n/a,M,CN"),
    )


def make_norms(data, grid):
    """Fit on 20 stretched copies of one head with made-up ages. Only the norms are kept."""
    rng, people = np.random.default_rng(0), ["participant_id,age,sex"]
    for n in range(20):
        stretch = np.diag([*rng.uniform(0.94, 1.04, 3), 1])
        save(f"controls/scans/c{n}.nii.gz", data[:: (-1) ** n], grid @ stretch)
        people.append(f"c{n},{30 + 2.5 * n},{'FM'[n // 2 % 2]}")
    write("controls/people.csv", *people)
    hipposeg("predict", "controls/scans", "-o", "controls/out")
    norms = ["norms", "controls/out", "--participants", "controls/people.csv", "-o", "norms.json"]
    python("-m", "hipposeg", *norms)
    shutil.rmtree("controls")


def decide_on_the_page(folder, changes):
    """Send the review server what its page sends. `changes` are by the scan's name."""
    command = [sys.executable, "-m", "hipposeg", "review", folder, "--no-browser"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            listed = {s["scan"]: s for s in json.load(direct.open(f"{address}scans"))["scans"]}
            for name, change in changes.items():
                body = json.dumps(change | {"mask_digest": listed[name]["mask_digest"]}).encode()
                url = f"{address}scans/{listed[name]['id']}"
                direct.open(urllib.request.Request(url, body, {"Content-Type": "application/json"}))
        finally:
            server.send_signal(signal.SIGTERM)
            server.communicate()
    assert server.returncode == 0


def trim_left_tail(mask):
    """A small correction, saved over the mask as an editor saves it."""
    time.sleep(1)  # so that it is plainly later than the decisions
    image = nib.load(mask)
    labels = np.asarray(image.dataobj).copy()
    tail = labels[:, : np.nonzero(labels == 17)[1].min() + 2]
    tail[tail == 17] = 0
    save(mask, labels, image.affine)


def make_cohort():
    def mask_of(number):
        return scan_of(number).replace("raw", "cohort")

    command = ["predict", "raw", "-o", "cohort", "--partial", "--save-parts"]
    hipposeg(*command, "--participants", "people.csv", "--norms", "norms.json", status=1)
    trim_left_tail(mask_of(5))
    decide_on_the_page(
        "cohort",
        {
            FIRST: {"note": "ask for a second opinion"},
            LATER: {"choice": "reject", "note": "motion, über the tail"},
            scan_of(3): {"choice": "accept"},
            scan_of(5): {"choice": "accept", "note": "tail corrected"},
        },
    )
    heading, *lines = Path("cohort/review.csv").read_text(encoding="utf-8-sig").splitlines()
    by_hand = ["sub-02,Reject,tail too long,first", "sub-04_T1w.nii.gz,accept,resected,second"]
    write("cohort/review.csv", f"{heading},rater", *(f"{line}," for line in lines), *by_hand)
    hipposeg(*command, status=1)
    for number in (2, 3):  # their decisions go stale
        trim_left_tail(mask_of(number))
    hipposeg(*command, status=1)


def make_derivative():
    hipposeg(
        *("bids", "raw", "derivative", "participant", "--participant-label", "01", "02", "04"),
        *("--model", "freesurfer", "--force", "--longitudinal"),
        status=1,
    )
    write("derivative/review.csv", "scan,decision,note", "sub-02,reject,")
    hipposeg("bids", "raw", "derivative", "group")


def make_single_outputs():
    extras = ["--parts", "single/parts.nii.gz", "--probabilities", "single/soft.nii.gz"]
    hipposeg("predict", FIRST, "-o", "single/mask.nii.gz", *extras)
    hipposeg("predict", write_series(FIRST, Path("dicom"), 4), "-o", "single/seg.dcm")
    shutil.rmtree("dicom")
    hipposeg("change", FIRST, LATER, "--years", 2, "--csv", "single/change.csv")
    python("-c", USE_THE_API)


def make_run():
    """A run on the first release's crops, stopped after three steps of four."""
    shutil.copytree(HERE / "stored" / "crops", "crops", ignore=shutil.ignore_patterns("*ses-2*"))
    command = ["train", "--data", "crops", "--steps", 4, "--init", "harvard", "-o", "run"]
    python("-c", STOP_BEFORE_LAST_STEP, *command, "--threads", 1, status=130)


def main(checkout, study):
    os.environ["PYTHONPATH"] = str(checkout)
    study.mkdir(parents=True)
    os.chdir(study)
    image = nib.load(SCAN)
    data, mask = image.get_fdata(), nib.load(HERE / "stored" / "cohort" / "a.nii.gz").get_fdata()
    make_scans(data, mask, image.affine)
    make_norms(data, image.affine)
    make_cohort()
    make_derivative()
    make_single_outputs()
    make_run()
    Path("architectures.json").write_text(python("-c", RUN_EVERY_ARCHITECTURE))
    shutil.copytree(study, HERE / "stored_0_2")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
