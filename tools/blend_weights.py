"""Move fine-tuned weights part of the way back to those of an earlier stage.

python tools/blend_weights.py TUNED START --share 0.2 --threshold 0.5 -o BLENDED

Long training on brains from one scanner loses some of what the earlier weights knew of others.
Averaging the two wins that back. It also moves the border, so the threshold is set again.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from hipposeg.models.weights import open_weights, save_weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tuned", type=open_weights)
    parser.add_argument("start", type=open_weights)
    parser.add_argument("--share", type=float, required=True, help="of the starting weights")
    parser.add_argument("--threshold", type=float, required=True, help="the mask's probability")
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    *earlier, last = args.tuned.description.training
    if earlier[: len(args.start.description.training)] != args.start.description.training:
        parser.error("the first weights were not fine-tuned from the second")
    tensors = {
        name: np.asarray(tuned + args.share * (args.start.tensors[name] - tuned), tuned.dtype)
        for name, tuned in args.tuned.tensors.items()
    }
    training = [*earlier, last | {"blended_with": {args.start.digest: args.share}}]
    description = replace(args.tuned.description, training=training, threshold=args.threshold)
    save_weights(description, tensors, args.output)


if __name__ == "__main__":
    main()
