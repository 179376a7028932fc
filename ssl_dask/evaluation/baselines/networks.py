"""The two architectures. Each direction has layers of its own, run side by side as groups.

Both take (batch, direction, phase, x, y, z), and end in three fully connected layers.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

DROPOUT = 0.3


class DirectionalLinear(nn.Module):
    """A linear layer for each direction, on (direction, row, feature)."""

    def __init__(self, directions: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(directions, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(directions, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)


class Head(nn.Module):
    """The first layer keeps the directions apart, and its outputs are concatenated."""

    def __init__(self, directions: int, inputs: int, widths: tuple[int, int], classes: int) -> None:
        super().__init__()
        self.first = DirectionalLinear(directions, inputs, widths[0])
        self.rest = nn.Sequential(
            nn.ReLU(),
            nn.Dropout(DROPOUT),
            nn.Linear(directions * widths[0], widths[1]),
            nn.ReLU(),
            nn.Dropout(DROPOUT),
            nn.Linear(widths[1], classes),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.rest(self.first(x).transpose(0, 1).flatten(1))


def fit_to(maps: Tensor, cells: tuple[int, int, int]) -> Tensor:
    """Averaging to fixed cells makes the parameter count the same on every grid."""
    return maps if maps.shape[-3:] == cells else F.adaptive_avg_pool3d(maps, cells)


class ResidualLayer(nn.Module):
    """One convolution beside a shortcut, which is a projection where the shape changes."""

    def __init__(self, directions: int, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        sizes = (directions * inputs, directions * outputs)
        self.convolution = nn.Conv3d(*sizes, 3, stride, 1, groups=directions, bias=False)
        self.norm = nn.BatchNorm3d(sizes[1])
        self.shortcut: nn.Module = nn.Identity()
        if stride > 1:
            self.shortcut = nn.Conv3d(*sizes, 1, stride, groups=directions, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.norm(self.convolution(x)) + self.shortcut(x))


class ResNet(nn.Module):
    """A stem and two stages that each halve the map. Further layers join the stages in turn."""

    WIDTHS = (16, 32, 64)
    CELLS = (3, 3, 2)

    def __init__(self, directions: int, phases: int, layers: int, classes: int) -> None:
        super().__init__()
        stem, middle, last = self.WIDTHS
        early = (layers - 3) // 2
        self.layers = nn.Sequential(
            nn.Conv3d(directions * phases, directions * stem, 3, (2, 2, 1), 1, groups=directions),
            nn.BatchNorm3d(directions * stem),
            nn.ReLU(),
            ResidualLayer(directions, stem, middle, 2),
            *(ResidualLayer(directions, middle, middle, 1) for _ in range(early)),
            ResidualLayer(directions, middle, last, 2),
            *(ResidualLayer(directions, last, last, 1) for _ in range(layers - 3 - early)),
        )
        self.head = Head(directions, last * math.prod(self.CELLS), (1024, 448), classes)

    def forward(self, x: Tensor) -> Tensor:
        maps = self.layers(x.flatten(1, 2).contiguous(memory_format=torch.channels_last_3d))
        return self.head(fit_to(maps, self.CELLS).reshape(*x.shape[:2], -1).transpose(0, 1))


class AttentionLayer(nn.Module):
    """Multi-head self-attention and a perceptron, on (direction, batch, token, feature)."""

    HEADS = 2

    def __init__(self, directions: int, width: int) -> None:
        super().__init__()
        self.project = DirectionalLinear(directions, width, 3 * width)
        self.merge = DirectionalLinear(directions, width, width)
        self.perceptron = nn.Sequential(
            DirectionalLinear(directions, width, width),
            nn.ReLU(),
            DirectionalLinear(directions, width, width),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        directions, batch, count, width = tokens.shape
        x = tokens.flatten(1, 2)
        heads = self.project(F.layer_norm(x, [width]))
        heads = heads.view(directions * batch, count, 3, self.HEADS, -1).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(*heads).transpose(1, 2).reshape(x.shape)
        x = x + self.merge(attended)
        return (x + self.perceptron(F.layer_norm(x, [width]))).view(tokens.shape)


class SelfAttention(nn.Module):
    """Patches become tokens, with learned positions, which attend to one another."""

    WIDTH = 48
    PATCH = (6, 6, 4)
    CELLS = (4, 4, 2)

    def __init__(self, directions: int, phases: int, layers: int, classes: int) -> None:
        super().__init__()
        self.embed = DirectionalLinear(directions, phases * math.prod(self.PATCH), self.WIDTH)
        self.positions = nn.Parameter(0.02 * torch.randn(directions, self.WIDTH, *self.CELLS))
        self.layers = nn.Sequential(
            *(AttentionLayer(directions, self.WIDTH) for _ in range(layers))
        )
        self.head = Head(directions, self.WIDTH * math.prod(self.CELLS), (1408, 416), classes)

    def forward(self, x: Tensor) -> Tensor:
        batch, directions = x.shape[:2]
        for axis, size in enumerate(self.PATCH, 3):
            x = F.pad(x, (0, 0) * (x.ndim - 1 - axis) + (0, -x.shape[axis] % size))
            x = x.unfold(axis, size, size)
        grid = x.shape[3:6]
        patches = x.permute(1, 0, 3, 4, 5, 2, 6, 7, 8).reshape(directions, batch * grid.numel(), -1)
        positions = F.interpolate(self.positions, grid, mode="trilinear").flatten(2).mT[:, None]
        tokens = self.embed(patches).view(directions, batch, -1, self.WIDTH) + positions
        tokens = F.layer_norm(self.layers(tokens), [self.WIDTH])
        maps = tokens.mT.reshape(directions * batch, self.WIDTH, *grid)
        return self.head(fit_to(maps, self.CELLS).reshape(directions, batch, -1))
