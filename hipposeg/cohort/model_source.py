"""Which model a cohort uses, and how its workers reach it."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hipposeg.cohort.records import Records
from hipposeg.core.errors import HipposegError
from hipposeg.io.files import absolute, digest
from hipposeg.models.catalogue import ModelChoice, locate, name_of
from hipposeg.models.devices import choose_device
from hipposeg.pipeline.options import Options

if TYPE_CHECKING:
    from hipposeg.models.model import Model


class CohortModel(NamedTuple):
    digest: str
    choice: str | None  # a name or an absolute path; None if the weights cannot be found
    is_named: bool  # whether the user asked for it in this call

    def require(self, output: Path) -> str:
        if self.choice is None:
            raise HipposegError(
                f"was segmented with your own weights (digest {self.digest}), which cannot be "
                "found. Give them with --model FILE, or name another model to segment it again.",
                output,
            )
        return self.choice


def choose_model(named: ModelChoice, records: Records) -> CohortModel:
    """The model that the user names, else the one behind most of the masks, else the default."""
    drawn = sorted((r for r in records.by_mask.values() if r.mask_digest), key=lambda r: r.added)
    if named or not drawn:
        path = absolute(locate(named))
        found = digest([path])
        return CohortModel(found, name_of(found) or str(path), bool(named))
    ((found, _),) = Counter(record.row["model"] for record in drawn).most_common(1)
    if name := name_of(found):
        return CohortModel(found, name, False)
    places = {(r.model_file, r.home) for r in drawn if r.row["model"] == found}
    for file, home in places:
        for path in (records.follow(file, home), Path(file)) if file and home else ():
            with suppress(OSError):
                if digest([path]) == found:
                    return CohortModel(found, str(path), False)
    return CohortModel(found, None, False)


@contextmanager
def model_for(options: Options, local: bool) -> Iterator[Callable[[], "Model"]]:
    """A picklable function that gives a worker its model.

    On a GPU, this process runs the model for its `local` workers, so there is one CUDA context.
    Otherwise each worker loads its own.
    """
    if local and choose_device(options.device) != "cpu":
        from hipposeg.models.server import serve

        with serve(_load(options.model, options.device)) as remote:
            yield partial(_given, remote)
    else:
        yield partial(_load, options.model, "cpu" if local else options.device)


def _load(model: ModelChoice, device: str) -> "Model":
    from hipposeg.models.backends import shared_model

    return shared_model(model, device)


def _given(model: "Model") -> "Model":
    return model
