"""Everything in a tree is a scan, is unusable with a reason, or is named as left out."""

import os
from pathlib import Path

import numpy as np
import pytest

from dicom_files import SMALL, make_series, write_files, write_series, zip_folder
from hipposeg.io.discover.search import Found, find_scans
from hipposeg.io.read import read_image


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def reasons(skipped):
    return {str(path): reason for path, reason in skipped}


def denied(method, *names):
    """Root may read anything, so permissions are simulated."""

    def guarded(path, *arguments, **options):
        if path.name in names:
            raise PermissionError(13, "Permission denied")
        return method(path, *arguments, **options)

    return guarded


def test_every_kind_of_entry_is_accounted_for(monkeypatch):
    for name in ("a.nii", "b.hdr", "b.img.gz", "c.PAR", "lone.img", "notes.txt", "._a.nii", "IM1"):
        Path(name).touch()
    Path("d.mhd").write_text("ElementDataFile = voxels.bin\n")
    for name in ("voxels.bin", "big.xyz"):
        Path(name).write_bytes(bytes(200_000))
    for name in ("closed", "out", ".git"):
        Path(name).mkdir()
        Path(name, "x.nii").touch()
    for link, target in {"loop.nii": "loop.nii", "site": "gone", "up": ".", "x.txt": "no"}.items():
        Path(link).symlink_to(target)
    os.mkfifo("pipe.nii")
    for name in ("open", "iterdir"):
        monkeypatch.setattr(Path, name, denied(getattr(Path, name), "closed", "notes.txt", "IM1"))
    search = find_scans(Path(), skip=Path("out"))
    assert search.scans == [Found(Path(name)) for name in ("a.nii", "b.hdr", "d.mhd")]
    expected = {"closed": "may not be read", "IM1": "may not be read", "loop.nii": "link loop"}
    expected |= {"site": "dangling link to gone"}
    expected |= dict.fromkeys(("c.PAR", "lone.img", "big.xyz"), "not in a format")
    unusable = reasons(search.unusable)
    assert unusable.keys() == expected.keys()
    assert [name for name, cause in expected.items() if cause not in unusable[name]] == []
    assert set(reasons(search.left_out)) == {".git", "notes.txt", "pipe.nii", "up", "x.txt"}


def test_each_dicom_series_is_one_scan_that_reads_as_itself():
    def flat(value):
        return np.full_like(SMALL, value)

    for value, folder in ((1, "one"), (2, "namesake")):
        write_series(Path(folder), flat(value))
    write_series(Path("several"), flat(3), number=3)
    write_series(Path("several"), flat(4), number=4)
    write_files(Path("several"), make_series(flat(5), number=4, SeriesInstanceUID="1.6"), "Z")
    write_series(Path("several"), SMALL[..., :1], number=9)
    split = make_series(flat(6), number=6)
    write_files(Path("split"), split[:4])
    write_files(Path("split/more"), split[4:])
    zip_folder(write_series(Path(".unzipped"), flat(7)), Path("z.zip"))
    write_series(Path("slice"), SMALL[..., :1], number=8)
    write_series(Path("one"), SMALL[..., :1], number=8, PatientID="other")
    for file in write_series(Path("cut")).iterdir():
        file.write_bytes(file.read_bytes()[:400])
    search = find_scans(Path())
    found = [(str(p), key, read_image(p, series=key).data.mean()) for p, key in search.scans]
    assert found == [
        *(("namesake", None, 2), ("one", None, 1), ("several", "3", 3), ("several", "4-1", 4)),
        *(("several", "4-2", 5), ("split", None, 6), ("z.zip", None, 7)),
    ]
    assert list(reasons(search.unusable)) == ["cut/IM1_0", "slice"]
    assert "6 more in its folder" in search.unusable[0].reason
    assert "is a 2D image" in reasons(search.left_out)["one"]
    assert reasons(search.left_out)["several"] == "series 9 'scan 9' (1 image) is a 2D image"


@pytest.mark.parametrize("series", ["auto", "mprage"])
def test_a_series_is_chosen_within_each_study(series):
    for study, names in enumerate([("t2", "mprage"), ("mprage", "flair"), ("dwi", "bold")]):
        for number, name in enumerate(names):
            tags = {"StudyInstanceUID": f"1.{study}", "SeriesInstanceUID": f"1.{study}.{number}"}
            write_series(Path(f"{study}/{name}"), number=number, SeriesDescription=name, **tags)
    search = find_scans(Path(), series=series)
    assert [str(path) for path, _ in search.scans] == ["0/mprage", "1/mprage"]
    assert list(reasons(search.left_out)) == ["0/t2", "1/flair"]
    assert list(reasons(search.unusable)) == ["2"]
