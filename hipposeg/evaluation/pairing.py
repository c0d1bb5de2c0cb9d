"""Match predictions to references by name."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hipposeg.core.errors import HipposegError
from hipposeg.core.structures import HIPPOCAMPUS
from hipposeg.io import cases as names
from hipposeg.io.cases import case_name, name_key, side_of
from hipposeg.io.labels.files import (
    STRUCTURES,
    freesurfer_subjects,
    is_extra_output,
    structures_image_of,
)
from hipposeg.io.recognise import is_image, stem
from hipposeg.io.walk import Skipped, walk

MaskFiles = dict[str | None, Path]  # one file for both sides (None), or a file for each


@dataclass(frozen=True)
class Match:
    case: str
    pred: MaskFiles  # empty if the prediction is missing
    truth: MaskFiles


@dataclass(frozen=True)
class _Case:
    """The files below `root` that share a name."""

    name: str
    files: tuple[Path, ...]
    root: Path


def match(
    pred: Path, truth: Path, structure: str = HIPPOCAMPUS
) -> tuple[list[Match], list[Path], list[Skipped]]:
    """A match for every reference, the predictions that have none, and what was out of reach."""
    for path in (pred, truth):
        if not path.exists():
            raise HipposegError("no such file or folder. Check the path.", path)
    if pred.is_dir() != truth.is_dir():
        raise HipposegError(f"Give two folders or two files, not {pred} and {truth}.")
    if pred.is_file():
        sided = ({side_of(file)[1]: file} for file in (pred, truth))
        return [Match(case_name(truth), *sided)], [], []
    # Where one folder lies inside the other, its masks must not be scored against themselves.
    trees = [
        (root, walk(root, skip=None if root.samefile(other) else other))
        for root, other in ((pred, truth), (truth, pred))
    ]
    preds, truths = _cases_of([(root, tree.files) for root, tree in trees])
    partners: dict[_Case, _Case] = {}
    for key in KEYS:
        taken = set(partners.values())
        spare = [case for case in preds if case not in taken]
        partners |= _pair_by(key, [case for case in truths if case not in partners], spare)
    if not partners:
        raise HipposegError(
            f"no name here matches one in {truth} ({preds[0].files[0].name} and "
            f"{truths[0].files[0].name}, for example). Rename them to share a case name.",
            pred,
        )
    matches = [
        Match(
            case.name,
            _choose(partners[case], structure) if case in partners else {},
            _choose(case, structure),
        )
        for case in sorted(truths, key=lambda case: name_key(case.name))
    ]
    taken = set(partners.values())
    unpaired = [file for case in preds if case not in taken for file in case.files]
    return matches, unpaired, [entry for _, tree in trees for entry in tree.unreachable]


def _cases_of(folders: list[tuple[Path, list[Path]]]) -> list[list[_Case]]:
    """The cases below each folder. Subfolders count for a name that recurs in several of them."""
    found = [_masks_among(files, root) for root, files in folders]
    recurring = {
        name
        for _, files in found
        for name, n in Counter(n for n, _ in {(_key(f), f.parent) for f in files}).items()
        if n > 1
    }
    grouped = []
    for (root, _), (subjects, files) in zip(folders, found, strict=True):
        groups = defaultdict(list)
        for name, file in [*subjects, *((_name(f, root, recurring), f) for f in files)]:
            groups[name_key(name)].append((name, file))
        grouped.append([_Case(g[0][0], tuple(f for _, f in g), root) for g in groups.values()])
    return grouped


def _masks_among(files: list[Path], root: Path) -> tuple[list[tuple[str, Path]], list[Path]]:
    """Each FreeSurfer subject's name and `aseg`, and the images that belong to no such subject."""
    subjects, files = freesurfer_subjects([f for f in files if is_image(f)], root)
    # A folder that holds nothing else, such as a cohort's `structures/`, was given on purpose.
    files = [file for file in files if not is_extra_output(file)] or files
    if not subjects and not files:
        raise HipposegError("holds no masks. Give a folder of label images.", root)
    return [(subject.name, subject.aseg) for subject in subjects], files


def _key(file: Path) -> str:
    return name_key(side_of(file)[0])


def _name(file: Path, root: Path, recurring: set[str]) -> str:
    name = side_of(file)[0]
    if _key(file) not in recurring:
        return name
    folder = file.parent.relative_to(root)
    says_only_role = case_name(Path(f"case_{name}")) == "case"
    return (folder if says_only_role else folder / name).as_posix()


def _without_channel(case: _Case) -> str:
    """nnU-Net's scans end in `_0000`, and so do the masks that other tools make of them."""
    return case.name.removesuffix("_0000")


def _telling_parts(case: _Case) -> str:
    """The path less the names that could be anyone's: `s1/anat/mprage.nii` gives `s1`."""
    file = case.files[0]
    parts = [*file.parent.relative_to(case.root).parts, side_of(file)[0]]
    return "/".join(part for part in parts if not names.says_only_kind(part))


def _scan_in_study(case: _Case) -> str:
    """The scan that a BIDS or an ADNI name stands for, whatever else the name says."""
    name = case.name.rpartition("/")[2]
    return names.bids_case(name) or names.adni_case(name)


# Each looser key pairs only the cases that those before it left over. "" pairs with nothing.
KEYS: tuple[Callable[[_Case], str], ...] = (
    lambda case: case.name,
    _without_channel,
    _telling_parts,
    _scan_in_study,
)


def _pair_by(
    key: Callable[[_Case], str], truths: list[_Case], preds: list[_Case]
) -> dict[_Case, _Case]:
    groups: dict[str, tuple[list[_Case], list[_Case]]] = defaultdict(lambda: ([], []))
    for place, cases in enumerate((truths, preds)):
        for case in cases:
            groups[name_key(key(case))][place].append(case)
    pairs = {}
    for name, (own_truths, own_preds) in groups.items():
        if name and own_truths and own_preds:
            for rivals in (own_truths, own_preds):
                if len(rivals) > 1:
                    raise _same_case([case.files[0] for case in rivals])
            pairs[own_truths[0]] = own_preds[0]
    return pairs


def _choose(case: _Case, structure: str) -> MaskFiles:
    """Tools often write their masks beside the scan: then the one with a suffix is the mask.

    Our own masks hold the hippocampi alone, so another structure is read from the image of all.
    """
    files = list(case.files)
    if structure == HIPPOCAMPUS:
        files = [file for file in files if not _has_all_structures(file)] or files
    else:
        files = list(dict.fromkeys(structures_image_of(file) or file for file in files))
        files = [file for file in files if _has_all_structures(file)] or files
    sided = [file for file in files if side_of(file)[1]]
    marked = [
        f for f in files if stem(f) != case_name(f) and not stem(f).lower().endswith(("t1", "t1w"))
    ]
    chosen = sided or marked or files
    by_side = {side_of(file)[1]: file for file in chosen}
    if len(by_side) < len(chosen):
        raise _same_case(chosen)
    return by_side


def _has_all_structures(file: Path) -> bool:
    return stem(file).lower().endswith(f"_{STRUCTURES}")


def _same_case(files: list[Path]) -> HipposegError:
    others = ", ".join(map(str, files[1:]))
    return HipposegError(f"names the same case as {others}. Keep one of them.", files[0])
