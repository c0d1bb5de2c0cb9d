"""Whether the chosen model was trained for a contrast."""

from collections.abc import Iterator

from hipposeg.models.catalogue import CATALOGUE, ModelChoice
from hipposeg.models.weights import open_weights
from hipposeg.pipeline.checks.finding import Finding
from hipposeg.pipeline.options import CONTRAST_NAMES


def of_model(model: ModelChoice, contrast: str) -> Iterator[Finding]:
    """`contrast` is "t1", "t2" or "flair". The finding names the shipped models that take it."""
    weights = open_weights(model)
    if contrast not in weights.description.contrasts:
        able = [name for name in CATALOGUE if contrast in open_weights(name).description.contrasts]
        fix = " or ".join(f"--model {name}" for name in able) or "a model that was"
        yield Finding(
            "failed",
            f"The model {weights.name} was not trained for {CONTRAST_NAMES[contrast]}. Use {fix}.",
        )
