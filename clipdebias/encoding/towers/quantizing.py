"""Switching a tower to 8 bits, after watching what its layers are given."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clipdebias.encoding.towers.int8 import Int8Conv, Int8Dense
from clipdebias.encoding.towers.layers import Dense
from clipdebias.encoding.towers.resnet import Conv, ResNet
from clipdebias.encoding.towers.vit import ViT

# Of a ViT's first block, and of a ResNet's. Their inputs are not normalised, and follow the raw
# pixels, which in a drawing lie far from any calibration.
_SPARED = "out", "down", "narrow", "shortcut"


class _Observer:
    """Stands in for a layer of either kind."""

    def __init__(self, layer: Dense | Conv, note: Callable[[Tensor], object]) -> None:
        self.layer, self.note = layer, note

    def __call__(self, x: Tensor, *more: Any, **named: Any) -> Tensor:
        self.note(x)
        return self.layer(x, *more, **named)

    def add_to(self, total: Tensor, x: Tensor, *more: Any, **named: Any) -> None:
        self.note(x)
        self.layer.add_to(total, x, *more, **named)


def calibrate(tower: ViT | ResNet, pixels: Tensor) -> np.ndarray:
    """The statistics that `quantize` needs, as one flat vector."""
    statistics = Int8Dense.statistics if isinstance(tower, ViT) else Int8Conv.statistics
    notes: list[list[Tensor]] = []

    def observed(layer: Dense | Conv) -> _Observer:
        notes.append(its := [])
        return _Observer(layer, lambda x: its.extend(statistics(x)))

    (tower.transformer if isinstance(tower, ViT) else tower).convert(observed, _SPARED)
    tower(pixels)
    return torch.cat([torch.empty(0), *(vector for its in notes for vector in its)]).numpy()


def quantize(tower: ViT | ResNet, statistics: np.ndarray) -> None:
    rest = torch.tensor(statistics)

    def next_layers(count: int, weight: Tensor) -> Tensor:
        nonlocal rest
        its, rest = rest.tensor_split([count * weight.shape[1]])
        return its.view(count, -1)

    if isinstance(tower, ViT):
        tower.transformer.convert(
            lambda dense: Int8Dense(dense, *next_layers(3, dense.weight)), _SPARED
        )
    else:
        tower.convert(lambda conv: Int8Conv(conv, *next_layers(2, conv.kernel)), _SPARED)
