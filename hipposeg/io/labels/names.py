"""The names that a data set gives its label values, and what those names say."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from hipposeg.core.errors import HipposegError
from hipposeg.core.structures import AMYGDALA, HIPPOCAMPUS, HORN
from hipposeg.io.cases import SIDE_WORDS

Names = Mapping[str, tuple[int, ...]]  # a name can cover several values, as nnU-Net's regions do
# For each structure: its whole name without a side, and what any mention of it or its parts holds.
WORDS = {
    HIPPOCAMPUS: (r"hipp?o?|hippocamp(us|i)|hc|hpc", r"\bhipp"),
    AMYGDALA: (r"amyg?|amygdalae?", r"\bamyg"),
    HORN: (r"(temporal |inferior )?horn|inf(erior)? lat(eral)? vent(ricle)?", r"temporal horn"),
}


def declared_names(label: Path) -> Names:
    """The `labels` of an nnU-Net or Decathlon `dataset.json` beside the file or its folder."""
    folder = label.absolute().parent
    places = [folder, folder.parent] if folder.name.lower().startswith("label") else [folder]
    path = next(filter(Path.is_file, (place / "dataset.json" for place in places)), None)
    if path is None:
        return {}
    try:
        labels = json.loads(path.read_bytes()).get("labels", {})
        if all(key.isdecimal() for key in labels):  # the older form, from value to name
            return {str(name): (int(value),) for value, name in labels.items()}
        return {
            name: tuple(map(int, values if isinstance(values, list) else [values]))
            for name, values in labels.items()
        }
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise HipposegError(
            'does not give "labels" as names and numbers. Correct it or remove it.', path
        ) from error


def ignored_values(names: Names) -> list[int]:
    """The label for voxels that nobody has decided on. nnU-Net calls it `ignore`."""
    return [v for name, values in names.items() if name.lower() == "ignore" for v in values if v]


def named_values(names: Names, structure: str) -> dict[str | None, tuple[int, ...]]:
    """A structure's values by side, or under None if its name has no side.

    There are none unless each name that mentions the structure is that of a whole one.
    """
    whole_name, mention = WORDS[structure]
    whole: dict[str | None, tuple[int, ...]] = {}
    bare: dict[str | None, tuple[int, ...]] = {}  # "left" and "right", with no more said
    for name, values in names.items():
        words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
        sides = [SIDE_WORDS[word] for word in words if word in SIDE_WORDS]
        rest = " ".join(word for word in words if word not in SIDE_WORDS)
        side = sides[0] if sides else None
        if re.fullmatch(whole_name, rest) and side not in whole:
            whole[side] = values
        elif re.search(mention, rest):
            return {}
        elif side and not rest and structure == HIPPOCAMPUS:
            bare[side] = values
    sided = {side: values for side, values in whole.items() if side}
    return dict(sided.items()) or whole or bare
