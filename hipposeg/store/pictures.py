"""The picture that a cohort keeps beside each scan's record. `report.picture` draws it."""

from pathlib import Path
from typing import NamedTuple

from hipposeg.store.records import EARLIER_PICTURE, PICTURE

SVG, JPEG = "image/svg+xml", "image/jpeg"


class Picture(NamedTuple):
    media_type: str
    content: bytes


def picture_as_drawn(file: Path) -> Picture | None:
    """`file` is the scan's PICTURE. Earlier versions kept a JPEG in its place."""
    for suffix, media_type in ((PICTURE, SVG), (EARLIER_PICTURE, JPEG)):
        if content := _content(file.with_suffix(suffix)):
            return Picture(media_type, content)
    return None


def picture_as_edited(file: Path, mask_digest: str | None) -> Picture | None:
    """`file` is the scan's EDIT_PICTURE. None unless that shows the mask with this digest."""
    content = _content(file)
    return Picture(SVG, content) if content.startswith(svg_start(mask_digest).encode()) else None


def svg_start(mask_digest: str | None) -> str:
    """How a picture begins. That of an edited mask says which edit it shows."""
    return f'<svg data-mask="{mask_digest}"' if mask_digest else "<svg"


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:
        return b""
