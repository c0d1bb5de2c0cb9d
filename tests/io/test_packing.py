"""However a scan is packed, its voxels are read whole, or it is refused."""

import bz2
import gzip

import nibabel as nib
import numpy as np
import pytest

from hipposeg import HipposegError
from hipposeg.io import packing
from hipposeg.io.read import read_image

DATA = np.random.default_rng(0).integers(0, 300, (20, 30, 10), np.int16)
PLAIN = nib.Nifti1Image(DATA, np.eye(4)).to_bytes()
PACKED = gzip.compress(PLAIN)


def read(folder, content):
    (folder / "scan.nii.gz").write_bytes(content)
    return read_image(folder / "scan.nii.gz").data


@pytest.mark.parametrize("chunk_bytes", [7, 1000, packing.CHUNK_BYTES])
@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PACKED,
        PACKED + b"a tape's label",
        PACKED + bytes(512),
        b"".join(gzip.compress(PLAIN[at : at + 900]) for at in range(0, len(PLAIN), 900)),
        gzip.compress(PLAIN[:5000]) + bytes(20) + gzip.compress(PLAIN[5000:]),
        gzip.compress(PLAIN + bytes(100)),
        bz2.compress(PLAIN),
    ],
    ids=["plain", "gzip", "label", "padded", "bgzip", "padded between", "longer", "bzip2"],
)
def test_every_voxel_is_read(content, chunk_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "CHUNK_BYTES", chunk_bytes)
    np.testing.assert_array_equal(read(tmp_path, content), DATA, strict=True)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN[:-1],
        gzip.compress(PLAIN[:-1]),
        PACKED[:-3],
        PACKED[:-8] + bytes(4) + PACKED[-4:],
        PACKED[:-100] + bytes(10) + PACKED[-90:],
    ],
    ids=["short", "short inside", "no length", "wrong checksum", "overwritten"],
)
def test_a_damaged_file_is_refused(content, tmp_path):
    with pytest.raises(HipposegError, match="truncated or damaged"):
        read(tmp_path, content)
