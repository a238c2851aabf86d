"""Image towers that run through open_clip's and timm's own code."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from open_clip import CLIP


class ThroughOpenClip(torch.nn.Module):
    def __init__(self, clip: "CLIP", dtype: torch.dtype) -> None:
        super().__init__()
        self.clip, self.dtype = clip, dtype

    def forward(self, pixels: Tensor) -> Tensor:
        """Embed (n, height, width, 3) normalised pixels."""
        with self._arithmetic(pixels):
            return self.clip.encode_image(pixels.permute(0, 3, 1, 2))

    def _arithmetic(self, x: Tensor) -> AbstractContextManager[object]:
        is_halved = self.dtype != torch.float32
        return torch.autocast(x.device.type, self.dtype) if is_halved else nullcontext()


class SigLIP(ThroughOpenClip):
    """A ViT with no class token. An attention pool ends it, and can be asked again."""

    def tokens(self, pixels: Tensor) -> Tensor:
        """The patches, as they enter the attention pool."""
        with self._arithmetic(pixels):
            return self.clip.visual.trunk.forward_features(pixels.permute(0, 3, 1, 2))

    def pool(self, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
        with self._arithmetic(tokens):
            return self.clip.visual.trunk.attn_pool(tokens, attn_mask=bias).float()

    def cells(self, tokens: Tensor) -> Tensor:
        """An embedding of each patch by itself: (n, patches, d)."""
        head = self.clip.visual.trunk.attn_pool
        with self._arithmetic(tokens):  # attention to one token just gives its value
            x = head.proj(head.kv(tokens).chunk(2, dim=2)[1])
            return (x + head.mlp(head.norm(x))).float()

    def pool_part(self, tokens: Tensor, weights: Tensor) -> Tensor:
        """Run the attention pool again, as if the image had only its weighted patches."""
        return self.pool(tokens, weights.clamp_min(1e-30).log()[:, None, None])
