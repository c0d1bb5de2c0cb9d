"""One scan of a cohort as a piece of work."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from hipposeg.io.cases import ids_of
from hipposeg.io.source import Source
from hipposeg.pipeline.options import Options
from hipposeg.store.records import Record, Records


@dataclass(frozen=True)
class Job:
    scan: Path  # absolute
    name: str  # the scan as the user gave it
    mask: str  # a path within the output folder
    series: str | None = None  # singles out a DICOM series, where `scan` holds several
    problem: str | None = None  # why there is nothing to segment; it still gets a failed row
    folders: int | None = None  # how many of the scan's folders its mask keeps; None in BIDS
    options: Options = field(default_factory=Options)  # `triage` settles these for each scan
    extras: tuple[str, ...] = ()  # of `structures.EXTRAS`

    @property
    def source(self) -> Source:
        return self.options.source(self.scan)

    def placed(self, record: Record, earlier: Record | None, records: Records) -> Record:
        """The record under this job's names and place, with the past of its `earlier` one."""
        names = (*earlier.former_names, earlier.name) if earlier else ()
        weights = record.options.model
        if weights and record.home:
            weights = str(records.follow(str(weights), record.home))
        return replace(
            record,
            options=replace(record.options, model=weights, device=Options.device),
            mask=self.mask,
            source=str(self.scan),
            home=str(records.home),
            series=self.series,
            name=self.name,
            former_names=[name for name in names if name != self.name],
            ids=ids_of(self.scan),
            added=earlier.added if earlier else time.time(),
        )
