"""Small heads on a frozen backbone.

What ImageNet taught holds on strangers' photos better than what a few thousand of one source's would teach in its
place. Each picture is looked at once, so a head trains in a second, and can be tried with each source left out.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from edge.images import Image
from edge.inference.cpu import CpuRunner
from edge.progress import track
from edge.vision.inputs import Input

from ..export import export_graph
from ..loop import Regimen, warm_cosine
from .learning import descend
from .networks import Transfer
from .quicker import without_planar_softmax

HIDDEN, BATCH, RATE = 64, 64, 2e-3
JITTER = 0.3  # added to the colours in training, in their own spreads
RECOGNISING_STEPS, RECOGNISING_SMOOTHING = 500, 0.04
SHARPER = 1.5  # undoes that smoothing, which would take 4% from every score
# The middles of the bins of colour, in logarithms: red over green, those two over blue, and brightness.
REDNESS = (-0.5, -0.36, -0.26, -0.18, -0.1, -0.02, 0.06, 0.14, 0.24, 0.36, 0.55)
YELLOWNESS, BRIGHTNESS = (0.05, 0.3, 0.65, 1.2), (-1.7, -0.9, -0.2)
BIN_SPREADS = (0.08, 0.25, 0.55)
COLOURS = len(REDNESS) * len(YELLOWNESS) * len(BRIGHTNESS)
COLOUR_CELLS = 32  # along each side
BLACK = 0.04  # added before a logarithm, so that noise in the dark has no colour
# Chosen by cross-validation on bananas.
COMPONENTS, NARROWNESS, RIDGE = 48, 1.15, 0.1
MAX_REMEMBERED = 3000
OWN_CLASS_SHARE = 0.05  # of the product's photos
THING_SHARES = (0.4, 0.9)  # of an imagined picture's features


class Group(NamedTuple):
    """Pictures' features, which of a head's outputs are right for each, and how often the group is drawn."""

    features: Tensor
    right: Tensor
    share: float


class Features(nn.Module):
    """The backbone's description of a picture, then the root of the share of it in each bin of colour."""

    def __init__(self, backbone: str, side_px: int, spec: Input, *, whole: bool = True) -> None:
        super().__init__()
        self.backbone, self.spec = Transfer(backbone, side_px, 1, frozen=True, whole=whole), spec
        self.name = backbone
        spreads = torch.tensor(BIN_SPREADS)
        middles = torch.cartesian_prod(*map(torch.tensor, (REDNESS, YELLOWNESS, BRIGHTNESS))) / spreads
        axes = torch.tensor([[1, -1, 0], [0.5, 0.5, -1], [0.5, 0.5, 0]]) / spreads[:, None]
        # A softmax over squared distances, less the part that is the same for every bin.
        self.bins = nn.Conv2d(3, COLOURS, 1).requires_grad_(False)
        self.bins.weight[..., 0, 0], self.bins.bias[:] = 2 * middles @ axes, -middles.square().sum(1)
        self._runner = CpuRunner(without_planar_softmax(export_graph(self, spec)).SerializeToString())

    def __getstate__(self) -> dict[str, object]:
        """An export copies the module, and a session can't be copied."""
        return {name: value for name, value in vars(self).items() if name != "_runner"}

    def forward(self, planes: Tensor) -> Tensor:
        cells = functional.avg_pool2d(planes, self.spec.width_px // COLOUR_CELLS)
        return torch.cat([self.backbone.features(planes), self.colours(cells)], 1)

    def colours(self, cells: Tensor) -> Tensor:
        return (self.bins((cells + BLACK).log()).softmax(1).mean((2, 3)) + 1e-4).sqrt()

    def of(self, pictures: Sequence[Image]) -> Tensor:
        return self.drawn(pictures.__getitem__, len(pictures))

    def of_views(self, draw: Callable[[int, Generator], Image], count: int, seed: int) -> Tensor:
        """`draw` takes the view's number. No view is kept, so there can be many."""
        return self.drawn(lambda number: draw(number, np.random.default_rng([seed, number])), count)

    def drawn(self, picture: Callable[[int], Image], count: int) -> Tensor:
        rows = [self._runner.run(picture(number)[None])["scores"] for number in track(range(count), "Looking")]
        return torch.from_numpy(np.concatenate(rows))


class Head(nn.Module):
    """Logits from the backbone's part of the features, or else from the colours. `smoothing` keeps it modest."""

    def __init__(self, groups: Sequence[Group], steps: int, smoothing: float, *, by_colour: bool = False) -> None:
        super().__init__()
        self.part = slice(-COLOURS, None) if by_colour else slice(groups[0].features.shape[1] - COLOURS)
        features = torch.cat([group.features[:, self.part] for group in groups])
        right = torch.cat([group.right for group in groups])
        weights = torch.cat([torch.full((len(each),), share / len(each)) for each, _, share in groups])
        # A feature of the backbone that is quiet here may be loud in a stranger's photo, so all get one gain.
        spread = features.std(0 if by_colour else None, correction=0)
        self.mean, self.gain = nn.Buffer(features.mean(0)), nn.Buffer(1 / (spread + 0.03))
        self.layers = nn.Sequential(
            nn.Linear(len(self.mean), HIDDEN), nn.ReLU(), nn.Dropout(0.3), nn.Linear(HIDDEN, right.shape[1])
        )
        batches = torch.multinomial(weights, steps * BATCH, replacement=True).view(steps, BATCH)

        def loss(step: int) -> Tensor:
            scaled = (features[batches[step]] - self.mean) * self.gain
            logits = self.layers(scaled + JITTER * torch.randn_like(scaled) if by_colour else scaled)
            return surprise(logits, right[batches[step]]) - smoothing * logits.log_softmax(1).mean()

        adamw = partial(torch.optim.AdamW, self.parameters(), RATE, weight_decay=0.05, fused=True)
        descend(self, loss, Regimen(steps, BATCH, lambda _: adamw(), warm_cosine))

    def forward(self, features: Tensor) -> Tensor:
        return self.layers((features[:, self.part] - self.mean) * self.gain)


def surprise(logits: Tensor, right: Tensor) -> Tensor:
    """Cross-entropy, where any of several classes may be right. It is bounded, since some labels are wrong."""
    return -((logits.softmax(1) * right).sum(1) + 1e-3).log().mean()


def learn_product(
    product: Sequence[tuple[Tensor, float]], others: Sequence[tuple[Tensor, float]], odds: float = 1
) -> Head:
    """A head that says whether a picture is the product or not, from features and their shares of each side.

    `odds` is how many times as often it is shown the product.
    """
    groups = [
        Group(features, answer.expand(len(features), 2), often * share / sum(each for _, each in side))
        for side, answer, often in zip((product, others), torch.eye(2), (odds, 1), strict=True)
        for features, share in side
    ]
    return Head(groups, RECOGNISING_STEPS, RECOGNISING_SMOOTHING)


def imagined_others(classifier: nn.Linear, product: Tensor, others: Tensor) -> Tensor:
    """Features as of ImageNet's things, each in one of the scenes `others`: what `classifier` looks for in its class.

    So a head learns to refuse a thousand things of which there is no photo. Classes that it sees in `product` are
    left out.
    """
    seen = classifier(product[:, :-COLOURS]).argmax(1).bincount(minlength=classifier.out_features)
    wanted = classifier.weight[seen < OWN_CLASS_SHARE * len(product)].relu()
    things = functional.normalize(wanted[torch.randint(len(wanted), (len(others),))])
    scenes, shares = others[:, :-COLOURS], torch.empty(len(others), 1).uniform_(*THING_SHARES)
    return torch.cat([scenes.lerp(things * scenes.norm(dim=1, keepdim=True), shares), others[:, -COLOURS:]], 1)


class Likeness(nn.Module):
    """Each class's votes from training photos that look much like this one, colour and all: kernel ridge regression.

    Under a known camera and lamp a tinge tells neighbouring stages apart. A stranger's photo is like none, and gets
    no votes.
    """

    def __init__(self, features: Tensor, right: Tensor) -> None:
        super().__init__()
        every = 1 + len(features) // MAX_REMEMBERED
        features, right = features[::every], right[::every]
        spread, mean = torch.std_mean(features, 0, correction=0)
        blocks = []
        for part, gain in ((np.s_[:-COLOURS], 1 / (spread[:-COLOURS, None] + 0.01)), (np.s_[-COLOURS:], 1)):
            centred = (features - mean)[:, part]
            axes = (
                gain * torch.pca_lowrank(centred * torch.as_tensor(gain).flatten(), min(COMPONENTS, *centred.shape))[2]
            )
            blocks.append(axes * (NARROWNESS / ((centred @ axes).square().sum(1).mean() + 1e-6)).sqrt())
        self.mean, self.axes = nn.Buffer(mean), nn.Buffer(torch.block_diag(*blocks))
        known = (features - mean) @ self.axes
        self.known, self.sizes = nn.Buffer(2 * known.T), nn.Buffer(known.square().sum(1))
        system = self._nearness(features) + RIDGE * torch.eye(len(features))
        self.votes = nn.Buffer(torch.linalg.solve(system, right - right.mean(1, keepdim=True)))

    def _nearness(self, features: Tensor) -> Tensor:
        place = (features - self.mean) @ self.axes
        return (place @ self.known - self.sizes - place.square().sum(1, keepdim=True)).exp()

    def forward(self, features: Tensor) -> Tensor:
        return self._nearness(features) @ self.votes


class Recognising(nn.Module):
    """Logits for the classes, which `classes` gives from the features, and last for "not the product"."""

    def __init__(self, features: nn.Module, product: Head, classes: nn.Module) -> None:
        super().__init__()
        self.features, self.product, self.classes = features, product, classes

    def forward(self, planes: Tensor) -> Tensor:
        features = self.features(planes)
        odds = SHARPER * self.product(features)
        return torch.cat([self.classes(features).log_softmax(1), odds[:, 1:] - odds[:, :1]], 1)


class WithoutColours(nn.Module):
    """For a graph that only recognises the product, which the colours play no part in."""

    def __init__(self, features: Features) -> None:
        super().__init__()
        self.backbone = features.backbone

    def forward(self, planes: Tensor) -> Tensor:
        return self.backbone.features(planes)


class Alike(nn.Module):
    """For a graph that only recognises the product: no class is likelier than another."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.zeros = nn.Buffer(torch.zeros(classes))

    def forward(self, features: Tensor) -> Tensor:
        return features[:, :1] * self.zeros
