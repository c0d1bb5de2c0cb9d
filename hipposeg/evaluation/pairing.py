"""Match predictions to references by name."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from hipposeg.core.errors import HipposegError
from hipposeg.io.cases import case_name, side_of
from hipposeg.io.files import visible_files
from hipposeg.io.formats import is_image, stem

MaskFiles = dict[str | None, Path]  # one file for both sides (None), or a file for each


@dataclass(frozen=True)
class Match:
    case: str
    pred: MaskFiles  # empty if the prediction is missing
    truth: MaskFiles


def match(pred: Path, truth: Path) -> tuple[list[Match], list[Path]]:
    """A match for every reference, and the predictions that have none."""
    for path in (pred, truth):
        if not path.exists():
            raise HipposegError("no such file or folder. Check the path.", path)
    if pred.is_dir() != truth.is_dir():
        raise HipposegError(f"Give two folders or two files, not {pred} and {truth}.")
    if pred.is_file():
        return [Match(case_name(truth), {None: pred}, {None: truth})], []
    files = {root: [f for f in visible_files(root) if is_image(f)] for root in (pred, truth)}
    for root, found in files.items():
        if not found:
            raise HipposegError("holds no masks. Give a folder of label images.", root)
    # Folders count only for a name that recurs in several of them, as in s01/mask.nii.gz.
    recurring = {
        name
        for found in files.values()
        for name, n in Counter(n for n, _ in {(_key(f), f.parent) for f in found}).items()
        if n > 1
    }
    preds, truths = (_cases(files[root], root, recurring) for root in (pred, truth))
    if not preds.keys() & truths.keys():
        raise HipposegError(
            f"no name here matches one in {truth} ({files[pred][0].name} and "
            f"{files[truth][0].name}, for example). Rename them to share a case name.",
            pred,
        )
    matches = [
        Match(name, _choose(preds[key][1]) if key in preds else {}, _choose(own))
        for key, (name, own) in sorted(truths.items())
    ]
    return matches, [file for key, (_, own) in preds.items() if key not in truths for file in own]


def _key(file: Path) -> str:
    return side_of(file)[0].lower()


def _cases(files: list[Path], root: Path, recurring: set[str]) -> dict[str, tuple[str, list[Path]]]:
    cases = defaultdict(list)
    for file in files:
        name = side_of(file)[0]
        if _key(file) in recurring:
            folder = file.parent.relative_to(root)
            says_only_role = case_name(Path(f"case_{name}")) == "case"
            name = (folder if says_only_role else folder / name).as_posix()
        cases[name.lower()].append((name, file))
    return {key: (own[0][0], [file for _, file in own]) for key, own in cases.items()}


def _choose(files: list[Path]) -> MaskFiles:
    """Tools often write their masks beside the scan: then the one with a suffix is the mask."""
    sided = [file for file in files if side_of(file)[1]]
    marked = [
        f for f in files if stem(f) != case_name(f) and not stem(f).lower().endswith(("t1", "t1w"))
    ]
    chosen = sided or marked or files
    by_side = {side_of(file)[1]: file for file in chosen}
    if len(by_side) < len(chosen):
        others = ", ".join(file.name for file in chosen[1:])
        raise HipposegError(f"names the same case as {others}. Keep one of them.", chosen[0])
    return by_side
