"""An image tower in float32 on the CPU, with nothing that `torch.export` could not record."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from clipdebias.encoding.checkpoint import Checkpoint
from clipdebias.encoding.towers.loading import Model
from clipdebias.encoding.towers.separation import Separable, separate


class Traceable(torch.nn.Module):
    """From (n, height, width, 3) bytes to the members of `Parts`, or without prompts to `whole`."""

    def __init__(self, checkpoint: Checkpoint, prompts: np.ndarray | None) -> None:
        super().__init__()
        self.tower = Model(checkpoint, torch.device("cpu")).image_tower(torch.float32)
        self.prompts = None if prompts is None else torch.tensor(prompts)
        self.width = checkpoint.config["embed_dim"]
        mean, std = (torch.tensor(getattr(checkpoint.preprocessing, n)) for n in ("mean", "std"))
        self.gain, self.shift = 1 / (255 * std), -mean / std

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        normalised = pixels.float() * self.gain + self.shift
        if self.prompts is None or not isinstance(self.tower, Separable):
            return {"whole": F.normalize(self.tower(normalised))}
        joined = separate(self.tower, normalised, self.prompts)
        whole, foreground, behind = joined[:, : 3 * self.width].split(self.width, dim=1)
        clean = F.normalize(whole - (whole * behind).sum(dim=1, keepdim=True) * behind)
        return {
            "whole": whole,
            "foreground": foreground,
            "debiased": F.normalize(clean + foreground),
        }
