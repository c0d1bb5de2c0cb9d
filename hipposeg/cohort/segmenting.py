"""Segment jobs on workers. The parent only names this work, so the heavy imports wait."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hipposeg.cohort.choices import CohortModel
from hipposeg.cohort.job import Job
from hipposeg.cohort.workers import DIED, Workers
from hipposeg.core.errors import DeviceError, HipposegError
from hipposeg.core.faults import unforeseen
from hipposeg.core.measurement import Measurement
from hipposeg.models.catalogue import name_of
from hipposeg.models.devices import prediction_device
from hipposeg.store.outcome import Outcome, outcome_of
from hipposeg.store.records import Record

if TYPE_CHECKING:
    from hipposeg.models.model import Model


def segment_jobs(
    jobs: Sequence[Job], model: CohortModel, device: str, workers: Workers
) -> Iterator[tuple[Job, Outcome]]:
    """Each job's outcome, as it comes. The model must have been found if any job needs it."""
    yield from ((job, _failure(job, model, job.problem)) for job in jobs if job.problem)
    if jobs := [job for job in jobs if not job.problem]:
        with model_for(model.choice, device, workers, len(jobs)) as load_model:
            work = partial(process, model=model, load_model=load_model)
            for job, outcome in workers.share_out(work, jobs):
                yield job, outcome or _failure(job, model, DIED)


def process(job: Job, model: CohortModel, load_model: Callable[[], "Model"]) -> Outcome:
    """Segment one scan. This writes nothing, so its worker may die at any moment.

    A fault of the scan becomes a failed row. A fault of the model or the device is raised.
    """
    from hipposeg.models.weights import open_weights
    from hipposeg.pipeline import run as pipeline
    from hipposeg.report.picture import picture_of

    options, weights = replace(job.options, model=model.choice), open_weights(model.choice)
    if weights.digest != model.digest:
        raise HipposegError("A worker has other weights. Install one hipposeg version everywhere.")
    pipeline.check_options(options)
    loaded = load_model()
    try:
        content = job.source.digest()
        result = pipeline.run(pipeline.read(job.scan, options), lambda: loaded)
        picture = picture_of(result)
        return outcome_of(result, job.scan, content, [*filter(weights.gives, job.extras)], picture)
    except DeviceError:
        raise
    except HipposegError as error:
        message = f"{Path(error.path or job.scan).name}: {error.cause}"
    except MemoryError:
        message = "This scan ran out of memory. Rerun it with fewer --jobs."
    except Exception as error:  # one bad scan never stops the rest
        message = f"hipposeg broke on this scan, {unforeseen(error)}. Please report it."
    return _failure(job, model, message)


@contextmanager
def model_for(
    model: str | None, device: str, workers: Workers, scans: int
) -> Iterator[Callable[[], "Model"]]:
    """A picklable function that gives a worker its model.

    On a GPU, this process runs the model for local workers, so there is one CUDA context.
    Otherwise each worker loads its own.
    """
    share = scans / workers.count()
    if workers.is_local and prediction_device(device, share) != "cpu":
        from hipposeg.models.server import serve

        with serve(_load(model, device, share)) as remote:
            yield partial(_given, remote)
    else:
        yield partial(_load, model, "cpu" if workers.is_local else device, share)


def _failure(job: Job, model: CohortModel, message: str) -> Outcome:
    """For a scan that got no verdict."""
    name = name_of(model.digest)
    failed = Measurement.failure(message)
    return Outcome(Record(failed, job.options, model.digest, name, drawn_by=None, checked_by=None))


def _load(model: str | None, device: str, scans: float) -> "Model":
    from hipposeg.models.backends import shared_model

    return shared_model(model, device, scans)


def _given(model: "Model") -> "Model":
    return model
