"""Fit the template to a head of any contrast: the whole brain first, then each side."""

from hipposeg.pipeline.registration.fit import Fit, Registration, sample
from hipposeg.pipeline.registration.strategy import prepare_template, register

__all__ = ["Fit", "Registration", "prepare_template", "register", "sample"]
