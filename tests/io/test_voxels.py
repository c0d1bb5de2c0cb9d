import gzip

import numpy as np
import pytest

from hipposeg.io.formats.voxels import read_voxels


@pytest.mark.parametrize("members", [1, 7])
@pytest.mark.parametrize("tail", [b"", bytes(9), b"other bytes"])
def test_large_planes_are_read_whole_from_any_gzip_stream(tmp_path, members, tail):
    data = np.random.default_rng(0).integers(0, 2**15, (601, 503, 3), np.int16)
    parts = np.array_split(np.frombuffer(bytes(352) + data.tobytes("F"), np.uint8), members)
    (tmp_path / "s").write_bytes(b"".join(gzip.compress(part, 1) for part in parts) + tail)
    np.testing.assert_array_equal(read_voxels(tmp_path / "s", 352, data.shape, data.dtype), data)
