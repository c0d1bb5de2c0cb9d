"""Score weights on the people that they never saw, with and without their traceback map.

python tools/held_out.py DATA/decathlon models/decathlon.safetensors
"""

import argparse
import tempfile
from pathlib import Path

from hipposeg.evaluation.metrics import mean_and_sd
from hipposeg.models.torch_backend import TorchModel
from hipposeg.models.weights import open_weights
from hipposeg.training.dataset import gather
from hipposeg.training.scoring import score_cases, slice_recognition


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("weights", type=Path)
    args = parser.parse_args()
    model = TorchModel.load(open_weights(args.weights))
    trained_on = {scan for run in model.description.training for scan in run["scans"]}
    with tempfile.TemporaryDirectory() as cache:
        cases = gather([args.data], None, Path(cache)).cases
        seen = {case.pair.subject for case in cases if case.scan_digest in trained_on}
        held_out = [case for case in cases if case.pair.subject not in seen]
        print("held out:", *(case.pair.case for case in held_out))
        print(f"slices recognised: {slice_recognition(model, held_out):.1%}")
        for model.network.flat_traceback, name in (
            (False, "Dice"),
            (True, "with a flat traceback"),
        ):
            mean, sd = mean_and_sd([row["dice"] for row in score_cases(model, held_out, None)])
            print(f"{name}: {mean:.4f} ± {sd:.4f}")


if __name__ == "__main__":
    main()
