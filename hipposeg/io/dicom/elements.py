"""Make and copy DICOM attributes, whatever character set a file declares.

Text stays bytes all the way. Decoding it would spoil a name whose set is misspelt, missing or
untrue, and an archive matches a patient by what the scanner sent.
"""

from collections.abc import Iterable

from pydicom import DataElement, Dataset, Sequence
from pydicom.datadict import dictionary_has_tag, dictionary_VR, keyword_for_tag
from pydicom.dataelem import RawDataElement
from pydicom.tag import BaseTag, Tag
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, STR_VR, PersonName

from hipposeg.io.dicom.frames import value


def item(**fields: object) -> Dataset:
    """A data set with these keywords and values. Any text must be ASCII."""
    made = Dataset()
    for name, content in fields.items():
        if isinstance(content, str) and dictionary_VR(name) in CUSTOMIZABLE_CHARSET_VR:
            made.add(_as_it_is(Tag(name), content.encode("ascii")))
        else:
            setattr(made, name, content)
    return made


def code(scheme: str, identifier: str, meaning: str) -> list[Dataset]:
    """A sequence of one coded concept."""
    return [item(CodingSchemeDesignator=scheme, CodeValue=identifier, CodeMeaning=meaning)]


def copied(header: Dataset, names: Iterable[str | int]) -> Dataset:
    """Those of a header's attributes that are text, or sequences of it, even if malformed."""
    made = Dataset()
    for tag in map(Tag, names):
        if tag not in header or not dictionary_has_tag(tag):
            continue
        stored = header.get_item(tag, keep_deferred=True)  # as raw as it still is
        if dictionary_VR(tag) == "SQ":
            if isinstance(items := value(header, keyword_for_tag(tag)), Sequence) and items:
                made.add_new(tag, "SQ", [copied(one, list(one.keys())) for one in items])
        elif dictionary_VR(tag) in STR_VR and stored.VR in (*STR_VR, "UN", None):
            if isinstance(stored, RawDataElement):
                made.add(_as_it_is(tag, stored.value or b""))
            elif isinstance(stored.value, str) and stored.value.isascii():
                made.add(_as_it_is(tag, stored.value.encode()))
            else:
                made.add(stored)
    return made


def is_ascii(dataset: Dataset) -> bool:
    """Whether all of its text reads the same in every character set."""
    for element in dataset.iterall():
        if element.VR in CUSTOMIZABLE_CHARSET_VR and element.value:
            stored = getattr(element.value, "original_string", element.value)
            if not (isinstance(stored, bytes) and stored.isascii() and b"\x1b" not in stored):
                return False
    return True


def _as_it_is(tag: BaseTag, content: bytes) -> DataElement:
    kind, content = dictionary_VR(tag), content.rstrip(b"\0 ")
    stored: object = content.decode("latin-1")  # which is how pydicom writes it back
    if kind in CUSTOMIZABLE_CHARSET_VR:
        stored = PersonName(content) if kind == "PN" else content
    return DataElement(tag, kind, stored, already_converted=True)
