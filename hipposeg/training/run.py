"""A training run and its folder. Each stage leaves a file, and is skipped once that exists."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import torch

from hipposeg.core.crop_grid import CROP
from hipposeg.core.errors import HipposegError
from hipposeg.core.structures import HIPPOCAMPUS, NEIGHBOURS
from hipposeg.evaluation.metrics import METRICS
from hipposeg.io.files import UNFINISHED, exclusive, read_json, write_json
from hipposeg.models.architectures import RECIPES
from hipposeg.models.backends import shared_model
from hipposeg.models.torch_backend import TorchModel, gpu_memory_guard
from hipposeg.models.weights import EVERY_CONTRAST, T1_ONLY, Weights, open_weights
from hipposeg.store.owned import write_output, write_table
from hipposeg.training import splits
from hipposeg.training.augment.stock import Stock
from hipposeg.training.curves import draw_curves
from hipposeg.training.dataset import Dataset, split
from hipposeg.training.loop import fit
from hipposeg.training.optimise import Optimiser
from hipposeg.training.patches import Case, Patch
from hipposeg.training.scoring import NEIGHBOUR_COLUMNS, START_COLUMN, score_cases
from hipposeg.training.settings import Settings
from hipposeg.training.task import RESIDENT_PATCHES, Segmentation
from hipposeg.training.teacher import completed

FORMAT_VERSION = 1
CV_COLUMNS = (
    "case",
    "subject",
    "fold",
    "side",
    *METRICS,
    *NEIGHBOUR_COLUMNS.values(),
    START_COLUMN,
)
WEIGHTS = "model.safetensors"
FINAL = "final"  # the stage that trains on everyone, after the folds
# What a new run's folder may hold: our own cache, and what file managers and servers leave behind.
HARMLESS = re.compile(
    r"cache|\..*|(eh)?thumbs\.db|desktop\.ini|icon\r|@eadir|__macosx", re.IGNORECASE
)
OnStep = Callable[[str, int], None]  # the stage's name, and the steps done


def stored_settings(folder: Path) -> dict[str, Any]:
    """What the run in `folder` began with. It is empty if there is no run."""
    path = folder / "settings.json"
    return Settings.defaults() | read_json(path, FORMAT_VERSION) if path.exists() else {}


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: Settings
    sources: list[Path]
    init: Weights | None = None
    device: str = "cpu"  # a name from `choose_device`

    @property
    def weights(self) -> Path:
        return self.folder / WEIGHTS

    def changed_settings(self) -> list[str]:
        """The names of those that differ from what the run in the folder began with, if any."""
        stored = stored_settings(self.folder)
        return [name for name, own in self._record().items() if stored and stored.get(name) != own]

    def check_folder(self) -> None:
        """Refuse a folder that holds anything but this same run."""
        if stored_settings(self.folder):
            if changed := self.changed_settings():
                raise HipposegError(
                    f"holds a run with other settings ({', '.join(changed)}). "
                    "Choose another -o, or repeat its settings to resume it.",
                    self.folder,
                )
        elif self.folder.exists() and (
            self.folder.is_file()
            or not all(HARMLESS.fullmatch(path.name) for path in self.folder.iterdir())
        ):
            raise HipposegError("is in use and is no training run. Choose another -o.", self.folder)

    def start(self, dataset: Dataset) -> tuple[list[Case], list[list[str]]]:
        """The cases, and the people that each fold holds out: as stored, or else stored now."""
        with exclusive(self.folder / ".lock", wait=True):
            self.check_folder()
            dataset = splits.as_begun(self.folder, dataset)
            is_new = not (self.folder / splits.SPLITS).exists()
            held_out = self._split(dataset) if is_new else splits.read_held_out(self.folder)
            record = self._record() | {"neighbours": self.neighbours(dataset.cases)}
            if not (path := self.folder / "settings.json").exists():
                write_json(path, {"format_version": FORMAT_VERSION, **record})
            if is_new:
                splits.write_splits(self.folder, dataset, held_out)
            splits.write_skipped(self.folder, dataset)
        return dataset.cases, held_out

    def neighbours(self, cases: list[Case]) -> list[str]:
        """Those that a model of these cases draws: any that their labels or `init` have.

        A run that has begun adds none to those that it began with.
        """
        stored = stored_settings(self.folder)
        possible = stored.get("neighbours", []) if stored else NEIGHBOURS
        known = {name for case in cases for patch in case.patches for name in patch.neighbours}
        known.update(self.init.description.neighbours if self.init else ())
        can_draw = RECIPES[self.settings.arch].can_draw_neighbours
        return [name for name in possible if can_draw and name in known]

    def _split(self, dataset: Dataset) -> list[list[str]]:
        seen = self.seen_by_init(dataset.cases)
        return split(dataset, self.settings.folds, self.settings.seed, seen)

    def carry_out(
        self, dataset: Dataset, only_fold: int | None, on_step: OnStep
    ) -> list[dict[str, Any]]:
        """Train and score every fold, or only one; then the final model. Returns the scores."""
        cases, held_out = self.start(dataset)
        with gpu_memory_guard("Lower --batch-size in a new run"):
            for fold in self._folds(only_fold):
                self.train_fold(fold, held_out[fold], cases, on_step)
                if FINAL in self.stages(only_fold):  # else the run is at its end
                    self.report()
            if only_fold is None:
                self.finish(cases, on_step)
        return self.report()

    def stages(self, only_fold: int | None) -> list[str]:
        """The models that `carry_out` trains, by the names that it gives to `on_step`."""
        has_final = bool(self.settings.folds) and only_fold is None
        return [f"fold-{fold}" for fold in self._folds(only_fold)] + [FINAL] * has_final

    def is_trained(self, stage: str) -> bool:
        return (self.folder / stage / WEIGHTS).exists()

    def _folds(self, only_fold: int | None) -> list[int]:
        return list(range(self.settings.folds or 1)) if only_fold is None else [only_fold]

    def train_fold(self, fold: int, people: list[str], cases: list[Case], on_step: OnStep) -> None:
        """Train without `people`, then score on them."""
        folder = self.folder / f"fold-{fold}"
        held_out = [case for case in cases if case.pair.subject in people]
        with exclusive(folder / ".lock"):
            if (folder / "scores.json").exists():
                return
            self._train(
                folder, [c for c in cases if c.pair.subject not in people], held_out, on_step
            )
            model = TorchModel.load(open_weights(folder / WEIGHTS), self.device)
            start = TorchModel.load(self.init, self.device) if self.init else None
            scores = score_cases(model, held_out, self.settings.labels, start)
            rows = [row | {"fold": fold} for row in scores]
            write_json(folder / "scores.json", {"format_version": FORMAT_VERSION, "rows": rows})

    def finish(self, cases: list[Case], on_step: OnStep) -> None:
        """The model to use: trained on everyone after cross-validation, else the one fold's own."""
        folder = self.folder / (FINAL if self.settings.folds else "fold-0")
        with exclusive(folder / ".lock"):
            self._train(folder, cases, [], on_step)
            write_output(self.weights, (folder / WEIGHTS).read_bytes())

    def report(self) -> list[dict[str, Any]]:
        """Write `cv.csv` and `curves.png` from the folds that are done, and return the rows."""
        with exclusive(self.folder / ".lock", wait=True):
            scores = sorted(self.folder.glob("fold-*/scores.json"))
            rows = [row for path in scores for row in read_json(path, FORMAT_VERSION)["rows"]]
            rows.sort(key=lambda row: row["fold"])
            write_table(self.folder / "cv.csv", CV_COLUMNS, rows)
            histories = sorted(self.folder.glob("*/history.json"))
            curves = {path.parent.name: read_json(path, FORMAT_VERSION) for path in histories}
            draw_curves(curves, self.folder / "curves.png")
        return rows

    def seen_by_init(self, cases: list[Case]) -> set[str]:
        """The people that the starting weights were trained on: their scores are not held out."""
        records = self.init.description.training if self.init else []
        seen = {scan for record in records for scan in record["scans"]}
        return {case.pair.subject for case in cases if case.scan_digest in seen}

    def _record(self) -> dict[str, Any]:
        init = self.init.digest if self.init else None
        return dict(json.loads(json.dumps({**asdict(self.settings), "init": init})))

    def _train(
        self, folder: Path, cases: list[Case], validation: list[Case], on_step: OnStep
    ) -> None:
        checkpoint = folder / "checkpoint.safetensors"
        if not self.is_trained(folder.name):
            torch.manual_seed(self.settings.seed)
            model = (
                TorchModel.load(self.init, self.device)
                if self.init
                else TorchModel.untrained(self.settings.arch, self.device)
            )
            model.draw_only((HIPPOCAMPUS, *self.neighbours(cases)))
            patches, unseen = self._patches(cases), self._patches(validation)
            history = fit(
                Segmentation(model.network, patches, unseen, self.settings, self._load),
                Optimiser(model.network, self.settings.learning_rate, self.settings.steps),
                self.settings.seed,
                checkpoint,
                lambda step: on_step(folder.name, step),
            )
            write_json(
                folder / "history.json", {"format_version": FORMAT_VERSION, **asdict(history)}
            )
            has_parts = model.description.has_parts or any(patch.has_parts for patch in patches)
            model.description = replace(
                model.description,
                has_parts=has_parts and not model.network.planar,
                contrasts=EVERY_CONTRAST if self.settings.contrast == "any" else T1_ONLY,
                licence=self.settings.licence or model.description.licence,
                training=[*model.description.training, self._provenance(cases)],
            )
            model.save(folder / WEIGHTS)
        for leftover in (checkpoint, *folder.glob(UNFINISHED)):
            leftover.unlink(missing_ok=True)

    def _patches(self, cases: list[Case]) -> list[Patch]:
        patches = [patch for case in cases for patch in case.patches]
        if self.settings.borrow_parts:
            return [p._replace(has_parts=p.has_parts or p.side != CROP) for p in patches]
        return patches

    @cached_property
    def _load(self) -> Callable[[Patch], Stock]:
        """Every fold shares this. The starting weights label what a patch lacks, and so keep it."""

        @lru_cache(RESIDENT_PATCHES)
        def load(patch: Patch) -> Stock:
            voxels = patch.load()
            return Stock.of(
                completed(voxels, shared_model(self.init.path)) if self.init else voxels
            )

        return load

    def _provenance(self, cases: list[Case]) -> dict[str, Any]:
        """What travels with the weights. Scans are named by digest, so no subject id does."""
        data = []
        for number, source in enumerate(self.sources):
            own = [case.pair.subject for case in cases if case.source == number]
            data.append({"name": source.resolve().name, "cases": len(own), "people": len(set(own))})
        scans = sorted(case.scan_digest for case in cases)
        return {"data": data, "settings": self._record(), "scans": scans}
