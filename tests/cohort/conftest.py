from contextlib import nullcontext
from functools import partial

import pytest

from cohort.stand_ins import Drawing
from hipposeg.cohort import publish
from hipposeg.cohort.segmenting import process
from hipposeg.cohort.workers import Hardware
from shortcuts import InProcess


class Inline(InProcess):
    """Workers that run in this process, and segment each distinct scan once in all the tests."""

    outcomes = {}  # noqa: RUF012

    def __init__(self):
        self.names = []  # of the scans that they were given
        self.meanwhile = lambda job: None  # what happens while a scan is at work

    def share_out(self, work, jobs):
        for job in jobs:
            self.names.append(job.name)
            if isinstance(work, partial) and work.func is process and job.source.digest():
                key = (job.source.digest(), job.options, job.extras, work.keywords["model"].digest)
                outcome = self.outcomes.get(key) or work(job)
                if outcome.record.content:
                    self.outcomes[key] = outcome
            else:
                outcome = work(job)
            self.meanwhile(job)
            yield job, outcome

    def segmented(self):
        """The scans since this was last asked."""
        names, self.names = self.names, []
        return sorted(names)


@pytest.fixture
def inline(monkeypatch):
    workers = Inline()
    monkeypatch.setattr(Hardware, "workers", lambda *_: nullcontext(workers))
    return workers


@pytest.fixture
def drawing(monkeypatch, tmp_path):
    """Stand-in workers, in an empty folder, with nothing that takes time."""
    workers = Drawing()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.fsync", lambda _: None)
    monkeypatch.setattr(publish, "write_report", lambda *_: None)
    monkeypatch.setattr(Hardware, "workers", lambda _: nullcontext(workers))
    return workers
