"""Lay out one person's page, on A4. Places are in millimetres from its top left corner."""

import textwrap
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hipposeg import __version__
from hipposeg.core.measurement import Measurement
from hipposeg.core.structures import AMYGDALA, HORN, NEIGHBOURS, SIDES, asymmetry
from hipposeg.longitudinal.result import Change, in_words, sides_of
from hipposeg.norms.person import HEAD_SIZE
from hipposeg.report import patient_plots as plots
from hipposeg.report.figures import save_figure
from hipposeg.report.patient import Patient, signal_asymmetry
from hipposeg.report.patient_plots import GREY, INKS, NORMAL_SDS
from hipposeg.report.profile import cross_sections

PAGE_MM, LEFT, RIGHT = (210, 297), 15, 195
LINE_MM, LETTER_MM = 3.7, 1.5  # of the body text
SLICES = 6
NOTES = 100  # where the words beside a row of figures begin
NEIGHBOUR_TITLES = {AMYGDALA: "Amygdala", HORN: "Temporal horn"}
FONT = "DejaVu Sans"  # comes with matplotlib
STYLE: Any = {
    "font.family": FONT,
    "font.size": 8,
    "text.parse_math": False,  # a `$` in a file's name stays a `$`
    "pdf.fonttype": 42,  # text that can be searched and copied
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.labelsize": 7,
    "axes.labelcolor": GREY,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
}
VERDICTS = {
    "ok": ("#e3f2e5", "The automatic checks found no fault. Still, look at the outlines below."),
    "warn": ("#fff3d1", "Use these numbers with care."),
    "failed": ("#fde1de", "One side could not be measured, and is left out."),
}
WITHOUT_NORMS = (
    "No centile is given. Volumes shift with the scanner and its protocol by nearly as much as "
    "healthy people differ, so another site's table would mislead. Asymmetry and the shape along "
    "the long axis compare one side with the other, and hold across scanners. For centiles, fit "
    "norms to your own controls with “hipposeg norms”, and give them with --norms."
)


class _Page:
    """A sheet that is filled from the top. It grows longer than A4 if it has to."""

    def __init__(self) -> None:
        self.figure = Figure((PAGE_MM[0] / 25.4, PAGE_MM[1] / 25.4), dpi=200)
        self.y = 12.0
        self._boxes: list[tuple[Axes, tuple[float, float, float, float]]] = []
        self._sheet = self.figure.add_axes((0, 0, 1, 1), xlim=(0, PAGE_MM[0]))
        self._sheet.set_axis_off()
        self._glyphs = font_manager.get_font(font_manager.findfont(FONT)).get_charmap()

    def text(self, x: float, below: float, words: str, **style: Any) -> None:  # noqa: ANN401
        drawable = "".join(letter if ord(letter) in self._glyphs else "?" for letter in words)
        self._sheet.text(x, self.y + below, drawable, va="top", **style)

    def paragraph(
        self,
        words: str,
        x: float = LEFT,
        below: float = 0,
        right: float = RIGHT,
        ink: str = "black",
    ) -> float:
        """Write wrapped text, and return its height."""
        lines = textwrap.wrap(words, int((right - x) / LETTER_MM), break_on_hyphens=False)
        for number, line in enumerate(lines):
            self.text(x, below + number * LINE_MM, line, color=ink)
        return len(lines) * LINE_MM

    def heading(self, words: str) -> None:
        self.text(LEFT, 3, words, size=10, weight="bold")
        self.y += 8.5

    def shade(self, top: float, colour: str) -> None:
        """Colour the page from `top` down to here."""
        self._sheet.fill_between([LEFT, RIGHT], top, self.y, color=colour, lw=0)

    def axes(self, x: float, below: float, width: float, height: float) -> Axes:
        axes = self.figure.add_axes((0, 0, 1, 1))
        self._boxes.append((axes, (x, self.y + below, width, height)))
        return axes

    def finish(self) -> Figure:
        across, down = PAGE_MM[0], max(PAGE_MM[1], self.y + 6)
        self.figure.set_size_inches(across / 25.4, down / 25.4)
        self._sheet.set_ylim(down, 0)
        for axes, (x, y, width, height) in self._boxes:
            axes.set_position((x / across, 1 - (y + height) / down, width / across, height / down))
        return self.figure


def draw_page(patient: Patient, path: Path) -> None:
    """Write the page in the format that `path` ends in."""
    with matplotlib.rc_context(STYLE):
        page = _Page()
        _header(page, patient)
        _volumes(page, patient)
        _neighbours(page, patient.measurement)
        _signal(page, patient.measurement)
        _anatomy(page, patient)
        _centiles(page, patient)
        if patient.change:
            _change(page, patient.change)
        page.y = max(page.y + 2, PAGE_MM[1] - 10)
        credit = f"hipposeg {__version__}, model {patient.model_name}."
        page.text(
            LEFT, 0, f"{credit} Other models and tools give other volumes.", color=GREY, size=7
        )
        page.y += LINE_MM
        save_figure(page.finish(), path)


def _header(page: _Page, patient: Patient) -> None:
    visit, found = patient.visit, patient.measurement
    page.text(LEFT, 0, "Hippocampal volumes", size=17, weight="bold")
    page.text(RIGHT, 1.5, "For research, not for diagnosis", ha="right", size=10, color="#a32017")
    voxel = " × ".join(f"{mm:.2g}" for mm in visit.scaled.stored.spacing_mm)
    facts = [
        f"Age {patient.age:.4g}" if patient.age else "Age not given",
        {"F": "female", "M": "male", None: "sex not given"}[patient.sex],
        f"{str(visit.contrast).upper()}, {voxel} mm",
        None if found.motion is None else f"motion {found.motion:.1f} mm",
        None if found.noise is None else f"noise {found.noise:.1f}%",
        visit.acquisition.equipment,
        visit.name,
    ]
    page.y += 9
    page.y += page.paragraph("  ·  ".join(filter(None, facts)), ink=GREY)
    for note in patient.notes:
        page.y += page.paragraph(note, ink=GREY)
    page.y += 1.5
    top, (colour, words) = page.y, VERDICTS[patient.status]
    page.text(LEFT + 2, 2, words, weight="bold")
    page.y += 2.5 + LINE_MM
    for reason in patient.reasons:
        page.y += page.paragraph(reason, LEFT + 2)
    page.y += 0.7
    page.shade(top, colour)


def _volumes(page: _Page, patient: Patient) -> None:
    page.y += 3.5
    for x, (side, ink) in zip((LEFT, LEFT + 42), INKS.items(), strict=True):
        mm3 = patient.volumes_mm3.get(side)
        page.text(x, 0, side.title(), size=10, weight="bold", color=ink)
        page.text(x, 5.5, f"{mm3:,.0f} mm³" if mm3 else "none", size=16, color=ink)
        if (centile := patient.placing.scores.get(f"{side}_centile")) is not None:
            shown = "below 1" if float(centile) < 1 else "above 99" if float(centile) > 99 else ""
            words = (
                f"centile {shown or f'{centile:.0f}'}, z {patient.placing.scores[f'{side}_z']:+.1f}"
            )
            page.text(x, 12.5, words)
    _asymmetry(page, patient, x=105)
    page.y += 19 if patient.measurement.icv_mm3 else 23  # a reason runs on under the asymmetry
    page.text(LEFT, 0, _head_in_words(patient), color=GREY)
    page.y += 5


def _head_in_words(patient: Patient) -> str:
    """The intracranial volume, and the head size where that stands in for it."""
    icv, size = patient.measurement.icv_mm3, patient.measurement.head_size_mm3
    if icv:
        words = f"Intracranial volume {icv / 1000:,.0f} ml."
    else:
        words = f"No intracranial volume. {patient.measurement.icv_message}"
    is_size_used = not icv or (patient.norms and patient.norms.adjusted_by == HEAD_SIZE)
    return f"{words} Head size {size / 1000:,.0f} ml." if size and is_size_used else words


def _asymmetry(page: _Page, patient: Patient, x: float) -> None:
    if len(patient.volumes_mm3) < len(SIDES):
        page.text(x, 0, "Asymmetry needs both sides", size=10, weight="bold")
        return
    percent = 100 * asymmetry(patient.volumes_mm3["left"], patient.volumes_mm3["right"])
    title, controls = f"Asymmetry {percent:+.1f}%", patient.controls
    if not controls:
        page.text(x, 0, title, size=10, weight="bold")
        why = "No normal range is known for this model, contrast or age."
        page.paragraph(why, x, 5.5, ink=GREY)
        return
    mean, sd = 100 * controls.asymmetry_mean, 100 * controls.asymmetry_sd
    place = "within" if abs(percent - mean) <= NORMAL_SDS * sd else "outside"
    page.text(x, 0, f"{title}: {place} normal range", size=10, weight="bold")
    who = "your controls" if patient.placing.of_site else "healthy adults (IXI)"
    low, high = mean - NORMAL_SDS * sd, mean + NORMAL_SDS * sd
    page.text(x, 5, f"95% of {who} lie from {low:+.0f}% to {high:+.0f}%.", color=GREY)
    plots.draw_asymmetry(page.axes(x, 9.5, RIGHT - x, 4.5), percent, mean, sd)


def _neighbours(page: _Page, found: Measurement) -> None:
    """A row for each neighbour under the two hippocampi's volumes, if the model draws any."""
    if not any(found.volume_mm3(side, name) is not None for side in INKS for name in NEIGHBOURS):
        return
    for name, title in NEIGHBOUR_TITLES.items():
        _row(page, title, [found.volume_mm3(side, name) for side in INKS], "{:,.0f} mm³")
        page.text(NOTES, -LINE_MM, "▬", color=plots.colour_of(name))
        page.text(NOTES + 4, -LINE_MM, "Its outline in the slices below.", color=GREY)
    _row(page, "Occupancy", [found.occupancy(side) for side in INKS], "{:.0%}")
    words = "The hippocampus's share of itself and its horn. Atrophy lowers it."
    page.text(NOTES, -LINE_MM, words, color=GREY)


def _signal(page: _Page, found: Measurement) -> None:
    if not found.signals:
        return
    _row(page, "Signal", [found.signals.get(side) for side in INKS], "{:.2f}")
    unlike = signal_asymmetry(found)
    words = "Brightness, clear of fluid, over the grey matter round it. "
    words += "" if unlike is None else f"Signal asymmetry {unlike:+.1%}. "
    words += "This measure has been tried only on painted sclerosis, never on real cases."
    page.y += page.paragraph(words, NOTES, -LINE_MM, ink=GREY) - LINE_MM


def _row(page: _Page, title: str, values: list[float | None], form: str) -> None:
    """A title and the left and right values. What follows on the row is written at -LINE_MM."""
    page.y += 0.6
    page.text(LEFT, 0, title, weight="bold")
    for x, value, (side, ink) in zip((LEFT + 27, LEFT + 55), values, INKS.items(), strict=True):
        page.text(x, 0, f"{side} {'none' if value is None else form.format(value)}", color=ink)
    page.y += LINE_MM


def _anatomy(page: _Page, patient: Patient) -> None:
    visit = patient.visit
    profiles = cross_sections(visit.masks, visit.registration.whole.template_to_world)
    page.heading("Coronal slices, from front to back")
    columns = 3 if patient.norms or patient.change or patient.measurement.signals else 2
    width = (RIGHT - LEFT + 1) / columns
    height = (width - 1) * plots.SLICE_MM[1] / plots.SLICE_MM[0] + 1
    panels = [
        page.axes(LEFT + n % columns * width, n // columns * height, width - 1, height - 1)
        for n in range(SLICES)
    ]
    plots.draw_slices(panels, visit, profiles, patient.neighbours)
    page.y += SLICES // columns * height
    page.heading("Cross-section along the long axis")
    page.text(
        RIGHT,
        -4.9,
        "A focal loss opens a gap. Healthy sides differ a little too.",
        color=GREY,
        ha="right",
    )
    plots.draw_profiles(page.axes(LEFT + 12, 0, RIGHT - LEFT - 12, 30), profiles, SLICES)
    page.y += 39.5


def _centiles(page: _Page, patient: Patient) -> None:
    norms, (_, own, site) = patient.norms, patient.placing
    page.heading(f"Against your {norms.controls} controls" if norms else "Against other people")
    scored = [side for side in patient.volumes_mm3 if f"{side}_z" in patient.placing.scores]
    if not (norms and own and scored and patient.age):
        why = (
            f"No centile is given. {patient.placing.scores['norms_message']}"
            if norms
            else WITHOUT_NORMS
        )
        page.y += page.paragraph(why)
        return
    page.text(
        RIGHT, -4.9, f"Centiles for this sex and {norms.head_measure}.", color=GREY, ha="right"
    )
    for x, side in zip((LEFT + 12, LEFT + 104), SIDES, strict=True):
        if side in scored:
            person = patient.age, patient.sex, patient.measurement.cells()[norms.adjusted_by]
            axes = page.axes(x, 0, 72, 33)
            plots.draw_centiles(axes, own, side, person, patient.volumes_mm3[side])
            axes.text(0.03, 0.04, side, color=INKS[side], weight="bold", transform=axes.transAxes)
    page.y += 42
    if site:
        words = f"The curves' level and spread rest on the {own.controls} controls from {site}."
        page.y += 2 + page.paragraph(words, below=2, ink=GREY)


def _change(page: _Page, change: Change) -> None:
    span = f", over {change.years[-1]:.2f} years" if change.years else ""
    page.heading(f"Change since the earlier scan{span}")
    for row, (side, found) in enumerate(sides_of(change).items()):
        page.text(LEFT, row * 9, side.title(), color=INKS[side], weight="bold")
        page.text(LEFT + 12, row * 9, ", ".join(in_words(found)))
        if found:
            is_clear = found.interval[0] > 0 or found.interval[1] < 0
            words = "More than" if is_clear else "Within"
            page.text(LEFT + 12, row * 9 + LINE_MM, f"{words} the noise of a rescan.", color=GREY)
    plots.draw_intervals(page.axes(140, -2, RIGHT - 140, 12), change)
    page.y += 18
