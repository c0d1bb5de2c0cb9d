"""The rarer forms that each format allows: the same voxels in the same place, or a named cause."""

import bz2
import gzip
import os
import subprocess
import sys
from pathlib import Path

import h5py
import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.io import netcdf_file

from helpers import save, save_minc
from hipposeg import HipposegError
from hipposeg.core.geometry import affine, rotation, translation
from hipposeg.io.formats.nifti import image_like
from hipposeg.io.read import read_image, read_layers
from hipposeg.io.source import source_files

DATA = np.random.default_rng(0).integers(0, 4000, (5, 6, 7)).astype("<i2")
GRID = translation((30, -40, 50)) @ rotation(10, 5, -8) @ affine(np.diag([1.5, 2, 2.5]))
RAW = DATA.tobytes("F")
STEPS, ORIGIN = (
    " ".join(f"({','.join(map(str, column))})" for column in columns)
    for columns in (GRID[:3, :3].T, GRID[:3, 3:].T)
)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    Path(name).write_bytes(content)
    return Path(name)


def nifti_bytes(sform=GRID, qform=GRID, **fields):
    """The fields are set last, where nibabel cannot repair them."""
    header = nib.Nifti1Image(DATA, GRID).header
    header.set_qform(qform, 1)
    header.set_sform(sform, 1)
    for name, value in ({"vox_offset": 352} | fields).items():
        header[name] = value
    return header.binaryblock + bytes(4) + RAW


def nifti(**fields):
    return write("s.nii", nifti_bytes(**fields))


def nifti_pair(header_name, image_name, pack=bytes):
    write(image_name, pack(RAW))
    return write(header_name, nifti_bytes(vox_offset=0, magic=b"ni1")[:348])


def mgh_bytes(version):
    return version.to_bytes(4) + nib.MGHImage(DATA, GRID).to_bytes()[4:]


def nrrd(payload=RAW, name="s.nrrd", end="\n", more="", **fields):
    """A field's `_` is a space, and None leaves it out."""
    usual = {"type": "short", "dimension": 3, "space": "RAS", "sizes": "5 6 7", "endian": "little"}
    usual |= {"encoding": "raw", "space_directions": STEPS, "space_origin": ORIGIN}
    lines = [
        f"{key.replace('_', ' ')}: {value}" for key, value in (usual | fields).items() if value
    ]
    text = "\n".join(["NRRD0005", "# a: comment", *lines, *more.splitlines(), "\n"])
    text = text if payload else text[:-1]  # a detached header has no empty line at its end
    return write(name, text.replace("\n", end).encode() + payload)


def nrrd_slices(data_file, more=""):
    for k in range(7):
        write(f"{k:02}.raw", DATA[..., k].tobytes("F"))
    return nrrd(b"", "s.nhdr", more=more, data_file=data_file)


def nrrd_with_spare_axis(**fields):
    return nrrd(dimension=4, sizes="1 5 6 7", space_directions=f"none {STEPS}", **fields)


def metaimage(name, compressed=False, change=(b"", b""), cut=None):
    image = sitk.ReadImage(nifti())
    for key in image.GetMetaDataKeys():  # the writer would remark on them
        image.EraseMetaData(key)
    sitk.WriteImage(image, name.lower(), compressed)
    return write(name, Path(name.lower()).read_bytes().replace(*change)[:cut])


def minc1(spacing=None, time=False, **attributes):
    """Integers, with none of the variables and attributes that may be left out."""
    with netcdf_file(save_minc(Path("full.mnc"), DATA, GRID), mmap=False) as full:
        axes = {name: full.variables[name] for name in ("zspace", "yspace", "xspace")}
    with netcdf_file("s.mnc", "w") as file:
        if time:
            file.createDimension("time", 1)
        for (name, source), size in zip(axes.items(), DATA.T.shape, strict=True):
            file.createDimension(name, size)
            axis = file.createVariable(name, "i", ())
            axis.step, axis.start = source.step, source.start
            axis.direction_cosines = source.direction_cosines
            if spacing:
                axis.spacing = spacing
        image = file.createVariable("image", "h", ("time",) * time + tuple(axes))
        image[:] = DATA.T
        image.valid_range = np.array(attributes.get("valid_range", (0.0, 4000.0)))
    return Path("s.mnc")


def minc2_gzipped():
    steps = np.linalg.norm(GRID[:3, :3], axis=0)
    starts = np.linalg.solve(GRID[:3, :3] / steps, GRID[:3, 3])
    with h5py.File("s.mnc", "w") as file:
        for axis, name in enumerate(("xspace", "yspace", "zspace")):
            attributes = file.create_dataset(f"minc-2.0/dimensions/{name}", data=0).attrs
            attributes.update(step=steps[axis], start=starts[axis])
            attributes["direction_cosines"] = GRID[:3, axis] / steps[axis]
        image = file.create_dataset("minc-2.0/image/0/image", data=DATA.T.astype("f4"))
        image.attrs["dimorder"] = "zspace,yspace,xspace"
    return write("s.mnc.gz", gzip.compress(Path("s.mnc").read_bytes()))


SOUND = {
    "vox_offset 0": lambda: nifti(vox_offset=0),
    "trailing dims of 0": lambda: nifti(dim=[5, 5, 6, 7, 0, 0, 0, 0]),
    "slope 0": lambda: nifti(scl_slope=0, scl_inter=9),
    "intercept not a number": lambda: nifti(scl_slope=1, scl_inter=np.nan),
    "sform and no pixdim": lambda: nifti(pixdim=[0] * 8),
    "wrong bitpix": lambda: nifti(bitpix=8),
    "gz in name only": lambda: write("s.nii.gz", nifti_bytes()),
    "gz in all but name": lambda: write("s.nii", gzip.compress(nifti_bytes())),
    "bytes after gzip": lambda: write("s.nii.gz", gzip.compress(nifti_bytes()) + b"\r\n"),
    "bz2": lambda: write("s.nii.bz2", bz2.compress(nifti_bytes())),
    "img.gz": lambda: nifti_pair("s.hdr", "s.img.gz", gzip.compress).with_name("s.img.gz"),
    "pair in mixed case": lambda: nifti_pair("s.HDR", "s.img"),
    "image in memory": lambda: nib.Nifti1Image(DATA[..., None], GRID),
    "mgh in memory": lambda: nib.MGHImage(DATA, GRID),
    "loaded with vox_offset 0": lambda: nib.load(nifti(vox_offset=0)),
    "label mgz": lambda: write("s.mgz", gzip.compress(mgh_bytes(257))),
    "mgh.gz with no footer": lambda: write("s.mgh.gz", gzip.compress(mgh_bytes(1)[:-20])),
    "nrrd capitals": lambda: nrrd(name="S.NRRD", space_origin=None, Space_Origin=ORIGIN),
    "nrrd crlf": lambda: nrrd(end="\r\n"),
    "nrrd hex": lambda: nrrd(RAW.hex().encode(), encoding="hex"),
    "nrrd text": lambda: nrrd(" ".join(map(str, DATA.ravel("F"))).encode(), encoding="txt"),
    "nrrd big-endian": lambda: nrrd(DATA.byteswap().tobytes("F"), endian="big"),
    "nrrd skips": lambda: nrrd(
        b"a\n" + gzip.compress(bytes(9) + RAW + bytes(99)), encoding="gz", line_skip=1, byteskip=9
    ),
    "nrrd skip from the end": lambda: nrrd(bytes(9) + RAW, byte_skip=-1),
    "nrrd numbered files": lambda: nrrd_slices("%02d.raw 0 6 1"),
    "nrrd listed files": lambda: nrrd_slices("LIST", "\n".join(f"{k:02}.raw" for k in range(7))),
    "nrrd spare axis": lambda: nrrd_with_spare_axis(kinds="list domain domain domain"),
    "mha": lambda: metaimage("S.MHA"),
    "compressed mha": lambda: metaimage("s.mha", True),
    "mhd": lambda: metaimage("s.mhd", True),
    "minc defaults": lambda: minc1(),
    "minc range reversed": lambda: minc1(valid_range=(4000.0, 0.0)),
    "minc with one time": lambda: minc1(time=True),
    "minc 2 gzipped": minc2_gzipped,
}


@pytest.mark.parametrize("form", SOUND)
def test_a_sound_file_is_read_rightly_and_in_silence(form, capfd):
    scan = read_image(SOUND[form]())
    unit = 4000 if form.startswith("minc") and "2" not in form else 1  # MINC's default is 0 to 1
    np.testing.assert_allclose(unit * scan.on_grid(GRID, DATA.shape, order=0), DATA, rtol=1e-5)
    np.testing.assert_allclose(scan.upright().voxel_to_world, GRID, atol=1e-4)
    assert (scan.warnings, *capfd.readouterr()) == ((), "", "")


def cut(path, count):
    return write(path.name, path.read_bytes()[:-count])


SCALED = np.diag([1.1, 1.1, 1.1, 1]) @ GRID
REFUSED = {
    "--xform qform": lambda: nifti(sform=GRID @ np.diag([2, 2, 1, 1])),
    "scales volumes by 1.33": lambda: nifti(sform=SCALED, sform_code=2),
    "sform is singular or not a number. Pass --xform qform": lambda: nifti(srow_x=[0] * 4),
    "voxel size of 0": lambda: nifti(sform_code=0, pixdim=[1, 0, 0, 0, 0, 0, 0, 0]),
    "data type 1,": lambda: nifti(datatype=1),
    "colours": lambda: nifti(datatype=128),
    "has no .img file": lambda: nifti_pair("s.hdr", "other.img"),
    "never fetched": lambda: write("s.nii.gz", b"version https://git-lfs.github.com/spec/v1\n"),
    "data file gone.raw is missing": lambda: nrrd(b"", "s.nhdr", data_file="gone.raw"),
    "unknown unit, 'ell'": lambda: nrrd(space_units='"ell" "ell" "ell"'),
    "Save it with gzip encoding": lambda: nrrd(bz2.compress(RAW), encoding="bzip2"),
    "the `kinds` of its axes": nrrd_with_spare_axis,
    "no anatomical 3D space": lambda: nrrd(space="RAST"),
    "form that ITK does not read": lambda: nrrd(space_units="cm cm cm"),
    "irregular spacing": lambda: minc1("irregular"),
    "lacks a TransformMatrix": lambda: metaimage("s.mha", change=(b"TransformMatrix", b"Comment")),
    "a file for each slice": lambda: metaimage("s.mhd", change=(b"s.raw", b"%d.raw 0 6 1")),
    "the header's sizes should be whole numbers": lambda: nrrd(sizes="5 six 7"),
    "Offset should be 3 numbers": lambda: metaimage("s.mha", change=(b"Offset =", b"Offset = 1")),
    "is packed in a way": lambda: write("s.tar.gz", gzip.compress(RAW)),
    "ndarray is no scan": lambda: DATA,
    "Analyze": lambda: nib.AnalyzeImage(DATA, GRID),
    "neither an sform": lambda: nib.Nifti1Image(DATA, None),
}
DAMAGED = {
    "mha": lambda: metaimage("s.mha", cut=-9),
    "compressed mha": lambda: metaimage("s.mha", True, cut=-9),
    "mha whose NDims crashes ITK": lambda: metaimage("s.mha", change=(b"NDims = 3", b"NDims = -1")),
    "nifti with a far offset": lambda: nifti(vox_offset=1e30),
    "nrrd": lambda: nrrd(gzip.compress(RAW)[:-40], encoding="gzip"),
    "raw nrrd": lambda: nrrd(RAW[:-9]),
    "minc 2": lambda: cut(minc2_gzipped().with_suffix(""), 99),
    "mgz": lambda: write("s.mgz", gzip.compress(mgh_bytes(1))[:-40]),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause_and_calls_nothing_damaged(cause):
    with pytest.raises(HipposegError) as raised:
        read_image(REFUSED[cause]())
    assert cause in str(raised.value)
    assert "damaged" not in raised.value.cause


@pytest.mark.parametrize("form", DAMAGED)
def test_a_file_cut_short_is_called_so_and_no_library_speaks(form, capfd):
    with pytest.raises(HipposegError, match="truncated or damaged"):
        read_image(DAMAGED[form]())
    assert tuple(capfd.readouterr()) == ("", "")


@pytest.mark.parametrize(("qfac", "z"), [(0, -2), (-2, 2)])
def test_a_qform_is_read_as_nifti1_io_reads_it(qfac, z):
    turn = {"quatern_b": 0, "quatern_c": 1.0000004, "quatern_d": 0}
    scan = read_image(nifti(sform_code=0, pixdim=[qfac, 2, 2, 2, 0, 0, 0, 0], **turn))
    np.testing.assert_allclose(scan.voxel_to_world[:3, :3], np.diag([-2, 2, z]), atol=1e-6)
    np.testing.assert_allclose(image_like(scan, DATA).affine, scan.voxel_to_world)


def test_a_scanner_qform_beats_an_sform_scaled_to_a_template():
    path = nifti(sform=SCALED, sform_code=4)
    native, scaled = read_image(path), read_image(path, "sform")
    assert native.voxel_mm3 == pytest.approx(7.5)
    assert (native.in_template_space, native.warnings, len(native.notes)) == (False, (), 1)
    assert (scaled.voxel_mm3, scaled.in_template_space) == (pytest.approx(7.5 * 1.331), True)


def test_the_mask_of_a_scan_with_a_broken_sform_can_be_opened():
    scan = read_image(nifti(srow_x=[np.nan] * 4), "qform")
    np.testing.assert_allclose(image_like(scan, DATA).affine, GRID, atol=1e-4)


def test_slicer_layers_come_apart_with_their_segments():
    layers = np.stack([DATA % 2, DATA % 3])
    pairs = "Segment0_ID:=a\nSegment0_Name:=Left: head\nSegment1_Name:=Right\n"
    pairs += "Segment1_Layer:=1\nSegment1_LabelValue:=2\n"
    fields = {"dimension": 4, "sizes": "2 5 6 7", "space_directions": f"none {STEPS}"}
    path = nrrd(
        layers.tobytes("F"), "s.seg.nrrd", more=pairs, kinds="list space space space", **fields
    )
    volumes, segments = read_layers(path)
    np.testing.assert_array_equal([volume.data for volume in volumes], layers)
    np.testing.assert_allclose(volumes[1].voxel_to_world, GRID)
    assert segments == [("Left: head", 0, 1), ("Right", 1, 2)]
    with pytest.raises(HipposegError, match="Slicer segmentation in 2 layers"):
        read_image(path)


def test_segments_with_values_and_no_layers_share_the_one_layer():
    pairs = "".join(f"Segment{n}_Name:=s{n}\nSegment{n}_LabelValue:={n + 1}\n" for n in range(2))
    assert read_layers(nrrd(more=pairs)).segments == [("s0", 0, 1), ("s1", 0, 2)]
    with pytest.raises(HipposegError, match="a layer that it does not have"):
        read_layers(nrrd(more=f"{pairs}Segment1_Layer:=1"))


def test_source_files_include_every_data_file():
    def names(path):
        return [file.name for file in source_files(path)]

    assert names(nrrd(b"", "t.nhdr", data_file="t1.nii.gz")) == ["t.nhdr", "t1.nii.gz"]
    assert names(nrrd_slices("%02d.raw 6 0 -3")) == ["s.nhdr", "06.raw", "03.raw", "00.raw"]
    assert names(metaimage("m.mhd", True)) == ["m.mhd", "m.zraw"]
    assert names(nifti_pair("p.hdr", "p.img").with_suffix(".img")) == ["p.hdr", "p.img"]
    assert names(nifti_pair("q.hdr.gz", "q.img.gz")) == ["q.hdr.gz", "q.img.gz"]


def test_a_folder_of_pairs_is_listed_once_and_again_when_it_changes(monkeypatch):
    listed, iterdir = [], Path.iterdir
    headers = [nifti_pair(f"p.{n}.hdr", f"p.{n}.IMG") for n in range(5)]
    os.utime(".", (1e9, 1e9))
    monkeypatch.setattr(Path, "iterdir", lambda path: listed.append(path) or iterdir(path))
    assert ([len(source_files(header)) for header in headers], len(listed)) == ([2] * 5, 1)
    Path("p.0.IMG").rename("p.0.img")
    assert source_files(headers[0])[0].with_suffix(".img") in source_files(headers[0])


def test_reading_nifti_loads_no_other_reader_and_changes_no_setting():
    program = """
import logging, pathlib, sys, warnings
import nibabel, hipposeg.core.geometry
def settings():
    logger = logging.getLogger("nibabel.global")
    return list(warnings.filters), logger.level, list(logger.filters)
before = settings()
from hipposeg.io.read import read_image
read_image(pathlib.Path("s.nii"))
print(settings() == before, [name for name in ("SimpleITK", "h5py") if name in sys.modules])
"""
    save("s.nii", DATA, GRID)
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("True []\n", "")
