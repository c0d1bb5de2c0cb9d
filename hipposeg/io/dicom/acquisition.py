"""How a series was acquired, as far as its header says."""

import datetime
import re

from pydicom import Dataset

from hipposeg.io.dicom.frames import frame_value, number, text, value, words
from hipposeg.io.scan import Acquisition

ADULT_YEARS = 18
YEARS_PER_UNIT = {"Y": 1.0, "M": 1 / 12, "W": 7 / 365.25, "D": 1 / 365.25}
DATES = ("AcquisitionDate", "AcquisitionDateTime", "SeriesDate", "StudyDate")
NO_AGENT = re.compile(r"(no|none|n/?a|nil|without|native?|false|off|anon\w*|removed)\b|[n0.\-]*$")
# Patterns for a description in lower case, with a space for each separator.
BEFORE_AGENT = re.compile(r"\b(pre|non?|without|wo|w o|ohne|sans|sin|native?)(\b|gad|gd|con)")
AFTER_AGENT = re.compile(r"\b(post ?(c|con|contrast)|(post)?(gd|gad|gado\w*)|km|t1ce?)\b|\+ ?c\b")
NAMED_CONTRASTS = {  # the first that matches
    "other": r"scout|locali[sz]er|survey|\b(dwi|dti|adc|swi|swan|tof|asl|mip|inv ?[12])\b"
    r"|diff|bold|fmri|angio|perf|t2 ?star|t2\*|t[12] ?map|t1 images|field ?map|calib"
    r"|\bpdw?\b(?!.*t2)",
    "t1": r"\b(3d|s|e)?t1(?!\d)",
    "flair": r"flair|dark ?fluid|da ?fl\b",
    "t2": r"\b(3d|s|e)?t2(?!\d)",
}
T1_SEQUENCES = re.compile(r"mp2? ?rage|spgr|bravo")
OTHER_IMAGE_TYPES = {"DIFFUSION", "PERFUSION", "FMRI", "ASL", "ADC", "MIP", "T1 MAP", "T2 MAP"}


def acquisition_of(header: Dataset) -> Acquisition:
    date = next(filter(None, (_date(header, name) for name in DATES)), None)
    tesla = number(value(header, "MagneticFieldStrength"))
    scanner = [text(header, name) for name in ("Manufacturer", "ManufacturerModelName")]
    scanner += [f"{tesla:.2g} T"] if tesla else []
    sex = text(header, "PatientSex").upper()
    return Acquisition(
        age_years=_age_years(header, date),
        sex="F" if sex == "F" else "M" if sex == "M" else None,
        contrast_agent=_has_agent(header),
        date=date,
        scanner=" ".join(filter(None, scanner)) or None,
    )


def warnings_about(acquisition: Acquisition) -> list[str]:
    """Warnings for a scan unlike those that the models learned from. None gives the age."""
    found = []
    if acquisition.age_years is not None and acquisition.age_years < ADULT_YEARS:
        found.append(
            f"The DICOM header says that this is a child, under {ADULT_YEARS} years of age. "
            "The models were trained on adults: check the mask."
        )
    if acquisition.contrast_agent:
        found.append(
            "The DICOM header says that a contrast agent was given. Enhanced vessels and choroid "
            "plexus can move the border: check the mask, and prefer a scan without it."
        )
    return found


def contrast_of(header: Dataset) -> str | None:
    """ "t1", "t2", "flair", or "other" for what is not structural MRI; None if it cannot be told.

    The series' name is believed first, then its timing.
    """
    if (
        text(header, "Modality") not in ("MR", "")
        or OTHER_IMAGE_TYPES & set(words(value(header, "ImageType")))
        or words(value(header, "ScanningSequence"))[:1] == ("EP",)
    ):
        return "other"
    echo, repetition, inversion = (
        number(frame_value(header, 0, macro, name) or value(header, classic)) or 0
        for macro, name, classic in (
            ("MREchoSequence", "EffectiveEchoTime", "EchoTime"),
            ("MRTimingAndRelatedParametersSequence", "RepetitionTime", "RepetitionTime"),
            ("MRModifierSequence", "InversionTimes", "InversionTime"),
        )
    )
    name = _name(header)
    named = next((one for one, marks in NAMED_CONTRASTS.items() if re.search(marks, name)), None)
    if named == "t2" and 0 < echo < 40:
        return "other"  # the proton density image of a dual echo, or a gradient echo
    if named in ("t2", None) and echo >= 60:
        return "flair" if inversion >= 1500 else "t2"
    if named or T1_SEQUENCES.search(name):
        return named or "t1"
    return "t1" if 0 < echo < 30 and (0 < repetition < 1000 or 300 < inversion < 1500) else None


def _name(header: Dataset) -> str:
    name = text(header, "SeriesDescription") or text(header, "ProtocolName")
    return re.sub(r"[^a-z0-9+*]+", " ", name.lower())


def _has_agent(header: Dataset) -> bool | None:
    given = frame_value(header, 0, "ContrastBolusUsageSequence", "ContrastBolusAgentAdministered")
    if given:
        return bool(given == "YES")
    agent, name = text(header, "ContrastBolusAgent").lower(), _name(header)
    if (
        not NO_AGENT.match(agent)
        or value(header, "ContrastBolusAgentSequence")
        or number(value(header, "ContrastBolusVolume"))
        or (AFTER_AGENT.search(name) and not BEFORE_AGENT.search(name))
    ):
        return True
    return False if agent else None


def _age_years(header: Dataset, date: datetime.date | None) -> float | None:
    """Anonymisers write an age of 0, or the scan's own date as the birth date: both are unknown."""
    stated = re.fullmatch(r"(\d+) ?([YMWD]?)", text(header, "PatientAge").upper())
    if stated and int(stated[1]):
        return int(stated[1]) * YEARS_PER_UNIT[stated[2] or "Y"]
    born = _date(header, "PatientBirthDate")
    years = (date - born).days / 365.25 if date and born else 0
    return round(years, 1) if years > 0 and born and born.year > 1901 else None


def _date(header: Dataset, name: str) -> datetime.date | None:
    """1 January 1900 or before is an anonymiser's stand-in."""
    try:
        date = datetime.date.fromisoformat(re.sub(r"[.\-]", "", text(header, name))[:8])
    except ValueError:
        return None
    return date if date > datetime.date(1900, 1, 1) else None
