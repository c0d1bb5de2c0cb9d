"""The CapsNet of Sabour et al. on MNIST, and what each dimension of a class capsule changes."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hipposeg.nn.capsules import ClassCapsules, PrimaryCapsules, length, margin_loss
from hipposeg.report.figures import panels, save_figure
from hipposeg.training.curves import draw_curves
from support import digits, experiment
from support.experiment import Budget

ON_CPU, ON_GPU = Budget(6000, 48), Budget(6000, 128)
RATE, MOST_SHIFT = 3e-3, 2
RECONSTRUCTION_WEIGHT = 0.0005


def one_hot(labels: Tensor) -> Tensor:
    return (labels[:, None] == torch.arange(10, device=labels.device)).float()


def shifted(images: Tensor) -> Tensor:
    """Each image moved by its own few pixels."""
    count, device = len(images), images.device
    starts = torch.randint(2 * MOST_SHIFT + 1, (2, count, 1, 1, 1), device=device)
    across = torch.arange(28, device=device)
    padded = F.pad(images, (MOST_SHIFT,) * 4)
    rows = padded.take_along_dim(starts[0] + across[:, None], dim=2)
    return rows.take_along_dim(starts[1] + across, dim=3)


class CapsNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(1, 256, 9)
        self.primary = PrimaryCapsules(256, 32, 8, kernel=9, stride=2)
        self.classes = ClassCapsules(32, 8, (6, 6), 10)
        self.decoder = nn.Sequential(
            *(nn.Linear(160, 512), nn.ReLU(), nn.Linear(512, 1024), nn.ReLU()),
            *(nn.Linear(1024, 784), nn.Sigmoid()),
        )

    def forward(self, images: Tensor) -> Tensor:
        """The class capsules, (B, 10, 16)."""
        features = self.conv(images).relu().contiguous(memory_format=torch.channels_last)
        capsules: Tensor = self.classes(self.primary(features)).capsules
        return capsules

    def rebuild(self, capsules: Tensor, labels: Tensor) -> Tensor:
        """The image, from the one capsule that `labels` names."""
        pixels: Tensor = self.decoder((capsules * one_hot(labels)[..., None]).flatten(1))
        return pixels.view(-1, 1, 28, 28)

    def loss(self, batch: digits.Digits) -> Tensor:
        images = shifted(batch.images)
        capsules = self(images)
        error = (self.rebuild(capsules, batch.labels).float() - images).square().sum() / len(images)
        return margin_loss(length(capsules), one_hot(batch.labels)) + RECONSTRUCTION_WEIGHT * error


@torch.no_grad()
def draw_dimensions(network: CapsNet, digit: digits.Digits, path: Path) -> None:
    """A column for each of the 16 dimensions, nudged from -0.25 at the top to 0.25."""
    nudges = torch.linspace(-0.25, 0.25, 7)[:, None, None] * torch.eye(16)
    capsules = network(digit.images) + nudges.view(-1, 1, 16).to(digit.images.device)
    images = network.rebuild(capsules, digit.labels.expand(len(capsules))).view(7, 16, 28, 28)
    figure, ((axis,),) = panels(1, 1, (9, 4.3))
    axis.imshow(images.transpose(1, 2).reshape(7 * 28, -1).cpu().numpy(), cmap="gray_r")
    axis.set_xticks(range(14, 16 * 28, 28), map(str, range(16)))
    axis.set_yticks([14, 98, 182], ["-0.25", "0", "+0.25"])
    axis.set(xlabel="dimension of the class capsule", ylabel="nudge")
    save_figure(figure, path)


def accuracy(network: CapsNet, data: digits.Digits) -> float:
    found = torch.cat([length(network(part)).argmax(1) for part in digits.in_parts(data.images)])
    return 100 * (found == data.labels).float().mean().item()


def main() -> None:
    parser = experiment.options(__doc__, "capsnet_classifier", digits.DATA_HELP)
    args = experiment.parse(parser, ON_CPU, ON_GPU)
    train, unseen = (digits.load(args.data, part, args.device) for part in ("train", "t10k"))
    torch.manual_seed(args.seed)
    network, few = CapsNet(), unseen.take(slice(digits.CURVE_DIGITS))

    def test() -> dict[str, float]:
        draw_dimensions(network, unseen.take(slice(1, 2)), args.output / "figure.png")
        return {"test_accuracy": accuracy(network, unseen)}

    task = digits.DigitTask(train, args.batch_size, network.loss, lambda: accuracy(network, few))
    result = digits.result_of("capsnet", network, task, RATE, test, args, args.seed)
    row = {"model": "CapsNet"} | {key: result[key] for key in ("parameters", "test_accuracy")}
    experiment.publish([row], args.output / "table.csv")
    draw_curves({"CapsNet": result["history"]}, args.output / "curves.png", "Test accuracy (%)")


if __name__ == "__main__":
    main()
