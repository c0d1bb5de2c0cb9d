"""`hipposeg models`."""

from hipposeg.cli.common import say
from hipposeg.models.catalogue import CATALOGUE, DEFAULT_MODEL


def models() -> None:
    """List the built-in models that --model and --init can name."""
    from hipposeg.models.weights import open_weights

    for name, entry in CATALOGUE.items():
        description = open_weights(entry.path).description
        facts = {
            "protocol": entry.protocol,
            "contrasts": ", ".join(description.contrasts),
            "licence": description.licence,
            "figures": entry.figures,
            "digest": entry.digest,
        }
        say(f"{name} (the default)" if name == DEFAULT_MODEL else name)
        for heading, fact in facts.items():
            say(f"  {heading:<11}{fact}")
        say("")
    say("Each draws another border, so keep to one in a study. None is validated on dementia.")
