"""Trained heads whose features can be inspected."""

from typing import Any

import numpy as np
import torch
from torch import nn

from clipdebias._utils.arrays import to_numpy
from clipdebias._utils.blocks import row_blocks
from clipdebias.probes.trained.training import TrainedHead


class FeatureHead(TrainedHead):
    """Its network is a sequence of two parts: the features, then the classifier."""

    network_: nn.Sequential

    def features(self, X: Any) -> np.ndarray:
        """The learnt features. To check that a bias is gone, fit a fresh probe on them."""
        return self._through(self.network_[0], X)

    def _through(self, module: nn.Module, X: Any) -> np.ndarray:
        rows = to_numpy(self._plain(X), "X")
        with torch.no_grad():
            parts = [module(self._tensor(rows[b])) for b in row_blocks(len(rows), rows[0].size)]
        return torch.cat(parts).flatten(1).cpu().numpy()
