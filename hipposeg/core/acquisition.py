"""Who was scanned, when, and on what."""

import datetime
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

DAYS_A_YEAR = 365.25
ADULT_YEARS, OLDEST_YEARS = 18, 120
MAKERS = {  # by the first word of the many ways in which each signs its scanners
    "siemens": "Siemens",
    "ge": "GE",
    "gems": "GE",
    "general": "GE",
    "philips": "Philips",
    "toshiba": "Toshiba",
    "canon": "Canon",
    "hitachi": "Hitachi",
    "uih": "UIH",
}
NO_AGENT = re.compile(r"(no|none|n/?a|nil|without|native?|false|off|anon\w*|removed)\b|[n0.\-]*$")
# What anonymisers put in place of everyone's id
STAND_IN = (
    r"(anon[a-z]*|unknown|none|n/?a|removed|de-?identified|patient|subject|test|id|[x0\W_])*+"
)
Sex = Literal["F", "M"]
# "exact" and "whole" were stated for this visit, the second only to the year. "first" was stated
# for the person, and so is of their first visit. "reckoned" follows from another age and the dates.
AgeBasis = Literal["exact", "whole", "first", "reckoned"]


@dataclass(frozen=True)
class Acquisition:
    """What is known of one scan, with None for the rest. Never a name, a birth date or a raw id.

    A header, a sidecar and a table's row each give one, and `metadata.account` makes one of them.
    """

    age_years: float | None = None
    sex: Sex | None = None
    contrast_agent: bool | None = None
    date: datetime.date | None = None
    scanner: str | None = None  # the maker and the model, from `scanner_name`
    tesla: float | None = None
    time: datetime.time | None = None
    age_basis: AgeBasis | None = None
    elapsed_years: float | None = None  # since the baseline, as a table states it
    site: str | None = None
    device: str | None = (
        None  # a digest of the scanner's serial number, or of a table's name for it
    )
    patient: str | None = None  # a digest of the DICOM patient id
    # What only the account of a whole study can say
    participant: str = ""
    person: str = ""  # unlike `participant`, it tells apart two sites' people who have one id
    session: str = ""
    years_from_first: float | None = None
    doubts: tuple[str, ...] = ()  # why a fact is missing, or is not to be trusted
    time_doubts: tuple[str, ...] = ()  # the same, for the order of visits and the time between

    @classmethod
    def merged(cls, statements: Sequence[Self]) -> Self:
        """Each fact from the first statement that has it."""
        facts: dict[str, Any] = {}
        for one in reversed(statements):
            if one.date and one.date != facts.get("date"):
                facts.pop("time", None)
            facts |= one._known()
        return cls(**facts)

    @property
    def equipment(self) -> str | None:
        """Such as "GE MR750 3 T"."""
        field = f"{self.tesla:g} T" if self.tesla else None
        return " ".join(filter(None, [self.scanner, field])) or None

    @property
    def is_of_child(self) -> bool:
        return self.age_years is not None and self.age_years < ADULT_YEARS

    def cells(self) -> dict[str, Any]:
        """Its part of a row of the table."""
        return {
            "age_at_scan": self.age_years and round(self.age_years, 2),
            "sex": self.sex,
            "years_from_first": self.years_from_first and round(self.years_from_first, 3),
            "site": self.site,
            "scanner": self.scanner,
            "field_strength": self.tesla,
            "metadata_message": " ".join((*self.doubts, *self.time_doubts)),
        }

    def as_json(self) -> dict[str, Any]:
        known = self._known()
        return known | {name: known[name].isoformat() for name in ("date", "time") if name in known}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        kinds: dict[str, Any] = dict.fromkeys(("doubts", "time_doubts"), tuple)
        kinds |= {"date": datetime.date.fromisoformat, "time": datetime.time.fromisoformat}
        return cls(**{name: kinds[name](v) if name in kinds else v for name, v in stored.items()})

    def _known(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if v or v == 0}  # False is 0


def scanner_name(maker: str, model: str) -> str | None:
    """One spelling for a scanner, whose converter may shorten the maker and put _ for spaces."""
    makers, models = (text.replace("_", " ").split() for text in (maker, model))
    if makers and (known := MAKERS.get(re.sub(r"\W.*", "", makers[0].casefold()))):
        makers = [known]
    return " ".join([*makers, *models]) or None


def nominal_tesla(strength: float | None) -> float | None:
    """3 for a "3 T" magnet's 2.89 T. Some scanners give gauss."""
    if not strength or strength < 0:
        return None
    tesla = strength / 10_000 if strength > 100 else strength
    return next((usual for usual in (1.5, 3.0, 7.0) if abs(tesla / usual - 1) < 0.05), tesla)


def pseudonym(identifier: str) -> str | None:
    """What stands for an id or a serial number, so that two scans' can be compared."""
    key = identifier.strip().casefold()
    if re.fullmatch(STAND_IN, key):
        return None
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()[:12]


def institution_code(name: str) -> str | None:
    """What stands for an institution that only a header names. A converter may put _ for spaces."""
    digest = pseudonym(" ".join(name.replace("_", " ").split()))
    return digest and f"institution-{digest[:6]}"


def names_agent(text: str) -> bool:
    """Whether a field for the contrast agent holds more than a way of saying none."""
    return not NO_AGENT.match(text.strip().casefold())
