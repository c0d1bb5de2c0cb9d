"""Check that the chosen model was trained for a contrast."""

from collections.abc import Iterator

from hipposeg.core.contrasts import CONTRAST_NAMES
from hipposeg.core.verdict import Cause, Finding
from hipposeg.models.catalogue import CATALOGUE, ModelChoice
from hipposeg.models.weights import open_weights


def of_model(model: ModelChoice, contrast: str) -> Iterator[Finding]:
    """`contrast` is "t1", "t2" or "flair". The finding names the shipped models that take it."""
    weights = open_weights(model)
    if contrast not in weights.description.contrasts:
        able = [name for name in CATALOGUE if contrast in open_weights(name).description.contrasts]
        fix = " or ".join(f"--model {name}" for name in able) or "a model that was"
        yield Finding(
            "failed",
            f"The model {weights.name} was not trained for {CONTRAST_NAMES[contrast]}. Use {fix}.",
            cause=Cause.CONTRAST,
        )
