"""`hipposeg models`."""

from hipposeg.cli.common import say
from hipposeg.models.catalogue import CATALOGUE, DEFAULT_MODEL, EDITIONS


def models() -> None:
    """List the built-in models that --model and --init can name."""
    from hipposeg.models.weights import open_weights

    for name, newest in CATALOGUE.items():
        description = open_weights(newest.path).description
        facts = [
            ("protocol", newest.protocol),
            ("draws", ", ".join(description.structures)),
            ("contrasts", ", ".join(description.contrasts)),
            ("licence", description.licence),
            ("figures", newest.figures),
            ("edition", newest.name),
            ("digest", newest.digest),
        ]
        earlier = (edition for edition in EDITIONS if edition.model == name and edition != newest)
        facts += [("earlier", f"{edition.name} ({edition.digest})") for edition in earlier]
        say(f"{name} (the default)" if name == DEFAULT_MODEL else name)
        for heading, fact in facts:
            say(f"  {heading:<11}{fact}")
        say("")
    say("Each draws another border, so keep to one in a study. None is validated on dementia.")
    say("A model's name gives its newest edition. An edition's weights never change.")
