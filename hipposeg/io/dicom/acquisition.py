"""How a series was acquired, as far as its header says."""

import datetime
import re
from contextlib import suppress

from pydicom import Dataset

from hipposeg.core.acquisition import (
    ADULT_YEARS,
    DAYS_A_YEAR,
    OLDEST_YEARS,
    Acquisition,
    AgeBasis,
    institution_code,
    names_agent,
    nominal_tesla,
    pseudonym,
    scanner_name,
)
from hipposeg.io.dicom.frames import frame_value, number, text, value, words

YEARS_PER_UNIT = {"Y": 1.0, "M": 1 / 12, "W": 7 / DAYS_A_YEAR, "D": 1 / DAYS_A_YEAR}
MOMENTS = ("Acquisition", "Series", "Study")  # each has a Date and a Time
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
    """The institution, the serial number and the patient's id are kept only as digests."""
    date, time = _moment(header)
    age, basis = _age_years(header, date)
    sex = text(header, "PatientSex").upper()
    return Acquisition(
        age_years=age,
        age_basis=basis,
        sex="F" if sex == "F" else "M" if sex == "M" else None,
        contrast_agent=_has_agent(header),
        date=date,
        time=time,
        scanner=scanner_name(text(header, "Manufacturer"), text(header, "ManufacturerModelName")),
        tesla=nominal_tesla(number(value(header, "MagneticFieldStrength"))),
        site=institution_code(text(header, "InstitutionName")),
        device=pseudonym(text(header, "DeviceSerialNumber")),
        patient=pseudonym(text(header, "PatientID")),
    )


def warnings_about(acquisition: Acquisition) -> list[str]:
    """Warnings for a scan unlike those that the models learned from. None gives the age."""
    found = []
    if acquisition.is_of_child:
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
        names_agent(agent)
        or value(header, "ContrastBolusAgentSequence")
        or number(value(header, "ContrastBolusVolume"))
        or (AFTER_AGENT.search(name) and not BEFORE_AGENT.search(name))
    ):
        return True
    return False if agent else None


def _age_years(header: Dataset, date: datetime.date | None) -> tuple[float | None, AgeBasis | None]:
    """Anonymisers write an age of 0, or the scan's own date as the birth date: both are unknown."""
    stated = re.fullmatch(r"(\d+) ?([YMWD]?)", text(header, "PatientAge").upper())
    if stated and 0 < (age := int(stated[1]) * YEARS_PER_UNIT[stated[2] or "Y"]) <= OLDEST_YEARS:
        return age, "whole" if stated[2] in ("Y", "") else "exact"
    born = _date(text(header, "PatientBirthDate"))
    years = (date - born).days / DAYS_A_YEAR if date and born and born.year > 1901 else 0
    return (round(years, 1), "exact") if 0 < years <= OLDEST_YEARS else (None, None)


def _moment(header: Dataset) -> tuple[datetime.date | None, datetime.time | None]:
    both = text(header, "AcquisitionDateTime")
    written = [(text(header, f"{name}Date"), text(header, f"{name}Time")) for name in MOMENTS]
    for day, clock in (written[0], (both[:8], both[8:]), *written[1:]):
        if date := _date(day):
            with suppress(ValueError):
                return date, datetime.time.fromisoformat(clock.replace(":", "")[:6])
            return date, None
    return None, None


def _date(written: str) -> datetime.date | None:
    """1 January 1900 or before is an anonymiser's stand-in."""
    try:
        date = datetime.date.fromisoformat(re.sub(r"[.\-]", "", written)[:8])
    except ValueError:
        return None
    return date if date > datetime.date(1900, 1, 1) else None
