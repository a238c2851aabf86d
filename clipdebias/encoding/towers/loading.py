"""Building the tower for a checkpoint: a tuned one where it applies, or open_clip's own."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from safetensors.torch import load_file
from torch import Tensor

from clipdebias.encoding.checkpoint import FOLDER, HUB, Checkpoint
from clipdebias.encoding.towers.foreign import SigLIP, ThroughOpenClip
from clipdebias.encoding.towers.layers import Weights, under
from clipdebias.encoding.towers.resnet import ResNet
from clipdebias.encoding.towers.text import CausalText
from clipdebias.encoding.towers.vit import ViT

if TYPE_CHECKING:
    from open_clip import CLIP

Tower = Callable[[Tensor], Tensor]


class Model:
    """A checkpoint's weights on one device."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        self.checkpoint, self.device = checkpoint, device

    def image_tower(self, dtype: torch.dtype) -> Tower:
        """A function of (n, height, width, 3) normalised pixels."""
        if self.checkpoint.family:
            weights = {
                name: w.to(self.device) for name, w in under(self._weights, "visual.").items()
            }
            family = ViT if self.checkpoint.family == "vit" else ResNet
            return family(weights, self.checkpoint.config, dtype)
        foreign = SigLIP if self.checkpoint.siglip_patch else ThroughOpenClip
        return foreign(self._module.to(self.device), dtype)

    def text_tower(self) -> Tower:
        """A function of (n, context) token ids."""
        if self.checkpoint.family:
            weights = {
                name: w.to(self.device)
                for name, w in self._weights.items()
                if not name.startswith("visual.")
            }
            return CausalText(weights, self.checkpoint.config)
        module = self._module.to(self.device)
        return lambda tokens: torch.cat(
            [module.encode_text(part, normalize=False) for part in tokens.split(64)]
        )

    @cached_property
    def _weights(self) -> Weights:
        # A published file is mapped as it is, which saves importing open_clip and initialising
        # a model. Any other goes through open_clip, which converts it and checks that it fits.
        if self.checkpoint.published and self.checkpoint.weights.endswith(".safetensors"):
            weights = load_file(self.checkpoint.weights)
            if {"visual.conv1.weight", "text_projection"} <= weights.keys():
                return weights
        return self._module.state_dict()

    @cached_property
    def _module(self) -> "CLIP":
        import open_clip

        checkpoint = self.checkpoint
        checkpoint.require_transformers("hf_model_name")
        # Initialising the model draws random numbers, which must not disturb the user's seed.
        with torch.random.fork_rng(devices=[]):
            try:
                module = open_clip.create_model_from_pretrained(
                    checkpoint.model,
                    None if checkpoint.model.startswith((HUB, FOLDER)) else checkpoint.weights,
                    force_quick_gelu=checkpoint.config["quick_gelu"],
                    return_transform=False,
                )
            except ImportError:
                raise
            except Exception as error:  # torch, safetensors and open_clip each have their own
                reason = str(error).strip().partition("\n")[0]
                raise ValueError(
                    f"{checkpoint.weights} cannot be loaded as {checkpoint.model}: {reason}"
                ) from error
        return module.eval().requires_grad_(False)
