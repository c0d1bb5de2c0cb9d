"""Fit a model's bundled reference on IXI, and measure how well norms made with it place people.

    hipposeg predict IXI_IMAGES -o ixi/ --model NAME
    python tools/fit_references.py ixi/ PARTICIPANTS.tsv --controls FOLDER [--write]

FOLDER holds the images of the people who stand for a user's controls; everyone else is scored.
`--write` stores the reference in hipposeg/norms/references.json. It has a curve by head size, and
one by intracranial volume.
"""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from hipposeg.cohort.run import Runner
from hipposeg.io.cases import participant_id
from hipposeg.io.files import read_json, write_json
from hipposeg.norms import reference as bundle
from hipposeg.norms.controls import (
    LEAST_WITH_REFERENCE,
    LEAST_WITHOUT,
    Control,
    common_model,
    usable_controls,
)
from hipposeg.norms.fit import fit_norms, fit_reference

FOLDS, DRAWS = 5, 100
SCORES = ("left_z", "right_z", "asymmetry_z")


def scored(
    controls: list[Control], reference: bundle.Reference | None, people: list[Control]
) -> list[list[float]]:
    """The age and then the SCORES of each person whom the norms cover."""
    norms = fit_norms(controls, reference)
    found = [(control.person.age, norms.score(control.row)) for control in people]
    return [[age, *(float(z[name]) for name in SCORES)] for age, z in found if "left_z" in z]


def cross_fitted(controls: list[Control], people: list[Control]) -> list[list[float]]:
    """Each person is scored with a reference that was fitted without them and the controls."""
    results = []
    for fold in range(FOLDS):
        unscored = [person for n, person in enumerate(people) if n % FOLDS != fold]
        results += scored(controls, fit_reference(unscored), people[fold::FOLDS])
    return results


def summary(results: list[list[float]]) -> np.ndarray:
    """For each of SCORES: its mean, its SD and its correlation with age."""
    age, *columns = np.array(results).T
    return np.array([[z.mean(), z.std(ddof=1), np.corrcoef(age, z)[0, 1]] for z in columns])


def show(title: str, results: list[list[float]]) -> None:
    print(f"{title}, {len(results)} people")
    for name, (mean, sd, r) in zip(SCORES, summary(results), strict=True):
        print(f"  {name:12} mean {mean:+.2f}  SD {sd:.2f}  r with age {r:+.2f}")


def show_draws(everyone: list[Control], count: int, with_reference: bool) -> None:
    """How much the result depends on which people happen to be the controls."""
    random, found = np.random.default_rng(0), []
    for _ in range(DRAWS):
        drawn = [everyone[n] for n in random.permutation(len(everyone))]
        controls, rest = drawn[:count], drawn[count:]
        results = cross_fitted(controls, rest) if with_reference else scored(controls, None, rest)
        found.append(summary(results)[:2])
    mean, sd, r = np.concatenate(found).T
    print(
        f"{DRAWS} draws of {count} controls, {'cross-fitted' if with_reference else 'no'} "
        f"reference: mean z varies by an SD of {mean.std():.2f}; SD of z "
        f"{np.percentile(sd, 5):.2f} to {np.percentile(sd, 95):.2f} and |r| under "
        f"{np.percentile(abs(r), 90):.2f} in nine of ten"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("participants", type=Path)
    parser.add_argument("--controls", type=Path, required=True)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()

    cohort = Runner(arguments.cohort).table(arguments.participants)
    everyone, left_out = usable_controls([entry.row for entry in cohort.entries])
    model, _ = common_model(everyone)
    reference = fit_reference(everyone)
    print(model, json.dumps(asdict(reference)), f"left out: {dict(left_out)}", sep="\n")
    if arguments.write:
        stored = read_json(bundle.FILE, bundle.FORMAT_VERSION)
        stored["models"][model] = json.loads(
            json.dumps(asdict(reference)), parse_float=lambda text: round(float(text), 5)
        )
        write_json(bundle.FILE, stored)

    names = {*map(participant_id, arguments.controls.iterdir())}
    controls = [c for c in everyone if c.row["participant_id"] in names]
    others = [c for c in everyone if c.row["participant_id"] not in names]
    print(f"{len(controls)} controls, adjusted by {controls[0].adjusted_by}")
    show("The bundled reference, which saw everyone", scored(controls, reference, others))
    show("A cross-fitted reference", cross_fitted(controls, others))
    show_draws(everyone, LEAST_WITH_REFERENCE, with_reference=True)
    show_draws(everyone, LEAST_WITHOUT, with_reference=False)


if __name__ == "__main__":
    main()
