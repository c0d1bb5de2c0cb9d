"""The CapsNet of Sabour et al. on MNIST, and what each dimension of a class capsule changes."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hipposeg.nn.capsules import ClassCapsules, PrimaryCapsules, length, margin_loss
from hipposeg.report.figures import panels, save_figure
from support import digits, experiment

BATCH, RATE = 48, 3e-3
RECONSTRUCTION_WEIGHT = 0.0005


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
        pixels: Tensor = self.decoder((capsules * F.one_hot(labels, 10)[..., None]).flatten(1))
        return pixels.view(-1, 1, 28, 28)

    def loss(self, batch: digits.Digits) -> Tensor:
        images = torch.stack(
            [one.roll(torch.randint(-1, 2, (2,)).tolist(), (1, 2)) for one in batch.images]
        )
        capsules = self(images)
        error = (self.rebuild(capsules, batch.labels).float() - images).square().sum() / len(images)
        present = F.one_hot(batch.labels, 10).float()
        return margin_loss(length(capsules), present) + RECONSTRUCTION_WEIGHT * error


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


def main() -> None:
    args = experiment.parse(
        experiment.options(__doc__, "capsnet_classifier", 900, digits.DATA_HELP)
    )
    train, test = (digits.load(args.data, part, args.device) for part in ("train", "t10k"))
    torch.manual_seed(args.seed)
    network = CapsNet()
    minutes = digits.train(
        network, train, network.loss, args.steps, 4 if args.quick else BATCH, RATE
    )
    with torch.no_grad():
        found = torch.cat([length(network(part)).argmax(1) for part in test.images.split(50)])
    row = {
        "model": "CapsNet",
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "steps": args.steps,
        "cpu_minutes": minutes,
        "test_accuracy": 100 * (found == test.labels).float().mean().item(),
    }
    experiment.publish([row], args.output / "table.csv")
    draw_dimensions(network, test.take(slice(1, 2)), args.output / "figure.png")


if __name__ == "__main__":
    main()
