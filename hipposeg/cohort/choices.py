"""The model and the options of a call: those that it names, and else those that the cohort has."""

import shlex
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from hipposeg.cohort.job import Job
from hipposeg.core.errors import HipposegError
from hipposeg.core.structures import EXTRAS
from hipposeg.io.files import absolute, digest, write_atomic
from hipposeg.models.catalogue import DEFAULT_MODEL, ModelChoice, as_begun, edition_of, locate
from hipposeg.pipeline.options import SETTINGS, Options
from hipposeg.store.records import Record, Records

# The values that switch a setting off: every series is taken, and neither transform is preferred.
OFF = {"series": "", "xform": "auto"}


@dataclass(frozen=True)
class Call:
    """What one call says. A setting that it leaves out is absent or None."""

    model: ModelChoice = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # of `options.SETTINGS`
    extras: tuple[str, ...] = ()  # of `structures.EXTRAS`
    replace_edited: bool = False
    participants: Path | None = None
    norms: Path | None = None
    longitudinal: bool | None = None
    extras_off: tuple[str, ...] = ()  # those that it switches off

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """From the options that `keywords.checked` gives."""
        saves = {kind: options.get(f"save_{kind}") for kind in EXTRAS}
        return cls(
            model=options.get("model"),
            settings={name: options[name] for name in SETTINGS if name in options},
            extras=tuple(kind for kind in EXTRAS if saves[kind]),
            extras_off=tuple(kind for kind in EXTRAS if saves[kind] is False),
            replace_edited=options.get("replace_edited", False),
            participants=options.get("participants"),
            norms=options.get("norms"),
            longitudinal=options.get("longitudinal"),
        )

    @property
    def given(self) -> dict[str, Any]:
        """The settings that it names. One that it switches off is None."""
        named = {name: value for name, value in self.settings.items() if value is not None}
        return {name: None if value == OFF.get(name) else value for name, value in named.items()}


class CohortModel(NamedTuple):
    digest: str
    choice: str | None  # a name or an absolute path; None if the weights cannot be found
    is_named: bool = False  # whether the user asked for it in this call

    def require(self, output: Path) -> str:
        if self.choice is None:
            raise HipposegError(
                f"was segmented with your own weights (digest {self.digest}), which cannot be "
                "found. Give them with --model FILE, or name another model to segment it again.",
                output,
            )
        return self.choice


class Choices:
    """A scan keeps the options that it had. A new scan gets those that all the masks share."""

    def __init__(self, call: Call, records: Records) -> None:
        self.call, self.model = call, choose_model(call.model, records, call.norms)
        judged = [record for record in records.by_mask.values() if record.content]
        # An edited mask is never drawn again, so it keeps whatever options it began with.
        usual = [r for r in judged if r.mask_digest and not r.real_edit] or judged
        shared: dict[str, Any] = {}
        for name in SETTINGS:
            values = {getattr(r.options, name) for r in usual if name != "series" or not r.series}
            shared |= {name: values.pop()} if len(values) == 1 else {}
        self.options = Options(**shared | call.given)
        drawn = [record for record in usual if record.mask_digest]
        off = {kind for kind in EXTRAS if _off_switch(records, kind).exists()}
        self._off = {*off, *call.extras_off} - {*call.extras}
        had = {kind for kind in EXTRAS if drawn and all(kind in r.extras for r in drawn)}
        self._extras = had - self._off

    def settle(self, job: Job, record: Record | None) -> Job:
        """The job with its own options and extra images."""
        kept = record.options if record and record.content else self.options
        own = {"series": job.series} if job.series else dict[str, Any]()
        had = record.extras if record and record.mask_digest else self._extras
        options = Options(**kept.settings() | self.call.given | own)
        extras = {*self.call.extras, *had} - self._off
        return replace(job, options=options, extras=tuple(sorted(extras)))

    def remember_switches(self, records: Records) -> None:
        """Images that are switched off stay with their masks, so only a mark can tell of that."""
        for kind in self.call.extras:
            _off_switch(records, kind).unlink(missing_ok=True)
        for kind in self.call.extras_off if records.by_mask else ():
            write_atomic(_off_switch(records, kind), "")

    def remembered_flags(self) -> list[str]:
        """The options that new scans get although the call left them out."""
        usual = Options().settings()
        return [
            f"--{name}" if value is True else f"--{name} {shlex.quote(value)}"
            for name, value in self.options.settings().items()
            if name not in self.call.given and value != usual[name]
        ] + [f"--save-{kind}" for kind in sorted(self._extras - {*self.call.extras})]


def _off_switch(records: Records, kind: str) -> Path:
    return records.folder / f"no-save-{kind}"


def choose_model(named: ModelChoice, records: Records, norms: Path | None = None) -> CohortModel:
    """The model that the user names, else the one behind most of the masks, else the default.

    A model's name means the edition that the cohort has, or else the one that its `norms` are for.
    """
    drawn = sorted((r for r in records.by_mask.values() if r.mask_digest), key=lambda r: r.added)
    used = [found for found, _ in Counter(record.model for record in drawn).most_common()]
    if used and not named:
        return find_model(used[0], records)
    if norms and not used:
        from hipposeg.norms.file import load_norms

        used = [load_norms(norms).model]
    choice = named or DEFAULT_MODEL
    for begun_with in used:
        choice = as_begun(choice, begun_with) or choice
    path = absolute(locate(choice))
    found = digest([path])
    return CohortModel(found, edition_of(found) or str(path), bool(named))


def find_model(wanted: str, records: Records) -> CohortModel:
    """The weights with this digest: shipped ones, or a file that a record names."""
    if name := edition_of(wanted):
        return CohortModel(wanted, name)
    places = {(r.options.model, r.home) for r in records.by_mask.values() if r.model == wanted}
    for file, home in places:
        for path in (records.follow(str(file), home), Path(file)) if file else ():
            with suppress(OSError):
                if digest([path]) == wanted:
                    return CohortModel(wanted, str(path))
    return CohortModel(wanted, None)
