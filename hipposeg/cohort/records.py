"""What an output folder remembers of each scan, in `.hipposeg/`."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hipposeg.cohort.job import Job, Outcome
from hipposeg.io.files import digest, read_json, write_atomic, write_json

FORMAT_VERSION = 1
Record = dict[str, Any]


@dataclass(frozen=True)
class Records:
    output: Path

    @property
    def folder(self) -> Path:
        return self.output / ".hipposeg"

    def all(self) -> dict[str, Record]:
        """By the mask's path."""
        found = (read_json(path, FORMAT_VERSION) for path in self.folder.glob("*.json"))
        return {record["mask"]: record for record in found}

    def picture(self, mask: str) -> Path:
        return self._file(mask, ".jpg")

    def mask_is_intact(self, record: Record) -> bool:
        path = self.output / record["mask"]
        return bool(record["mask_digest"] == (digest([path]) if path.exists() else None))

    def store(self, job: Job, outcome: Outcome, model: str) -> Record:
        """The record goes last, so a scan counts as finished only once all of it is there."""
        mask = self.output / job.mask
        self._file(job.mask, ".json").unlink(missing_ok=True)
        for path, content in ((mask, outcome.mask), (self.picture(job.mask), outcome.picture)):
            if content:
                write_atomic(path, content)
            else:
                path.unlink(missing_ok=True)  # left by the scan or the model that was here before
        record = {
            "format_version": FORMAT_VERSION,
            "mask": job.mask,
            "mask_digest": digest([mask]) if outcome.mask else None,
            "fingerprint": outcome.fingerprint,
            "row": outcome.row | {"model": model},
        }
        return self.link(record, job)

    def link(self, record: Record, job: Job) -> Record:
        """Store the record under the name and the place that its scan now has."""
        linked = record | {"source": str(job.scan), "name": job.name}
        if linked != record:
            write_json(self._file(job.mask, ".json"), linked)
        return linked

    def _file(self, mask: str, suffix: str) -> Path:
        return self.folder / (hashlib.sha256(os.fsencode(mask)).hexdigest()[:20] + suffix)
