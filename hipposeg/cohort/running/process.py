"""What a worker does with one job. The parent only names this work, so the heavy imports wait."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING

from hipposeg.cohort.job import Job, Outcome, failure, fingerprint, scan_digest
from hipposeg.core.errors import DeviceError, HipposegError
from hipposeg.pipeline.options import Options

if TYPE_CHECKING:
    from hipposeg.models.model import Model


def process(
    job: Job,
    options: Options,
    model_digest: str,
    load_model: Callable[[], "Model"],
    extras: Collection[str],
) -> Outcome:
    """Segment one scan. This writes nothing, so its worker may die at any moment.

    A fault of the scan becomes a failed row. A fault of the model or the device is raised.
    """
    from hipposeg.cohort.running.outcome import outcome_of
    from hipposeg.models.weights import open_weights
    from hipposeg.pipeline import run as pipeline

    weights, options = open_weights(options.model), job.options(options)
    if weights.digest != model_digest:
        raise HipposegError("A worker has other weights. Install one hipposeg version everywhere.")
    pipeline.check_options(options)
    if "parts" in extras and not weights.description.has_parts:
        raise HipposegError(f"The model {weights.name} gives no parts. Leave out --save-parts.")
    model = load_model()
    try:
        before = fingerprint(scan_digest(job.scan, options.series), options, model_digest)
        result = pipeline.run(pipeline.read(job.scan, options), lambda: model, options)
        return outcome_of(result, weights, before, extras)
    except DeviceError:
        raise
    except HipposegError as error:
        return failure(f"{Path(error.path or job.scan).name}: {error.cause}")
    except MemoryError:
        return failure("This scan ran out of memory. Rerun it with fewer --jobs.")
    except Exception as error:  # one bad scan never stops the rest
        return failure(f"hipposeg broke on this scan ({type(error).__name__}). Please report it.")
