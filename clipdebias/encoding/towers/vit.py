"""The vision transformer."""

import torch
import torch.nn.functional as F
from torch import Tensor

from clipdebias.encoding.configs import ModelConfig
from clipdebias.encoding.towers.layers import Norm, Weights, under
from clipdebias.encoding.towers.transformer import Transformer


class ViT:
    def __init__(self, weights: Weights, config: ModelConfig, dtype: torch.dtype) -> None:
        # bfloat16 has too few digits to accumulate a residual stream, or to tell neighbouring
        # pixel levels apart in the patch embedding; float16 has enough for both.
        stream = torch.float32 if dtype == torch.bfloat16 else dtype
        kernel = weights["conv1.weight"]
        self.patch_size = kernel.shape[2:]
        self.patch_weight = kernel.permute(0, 2, 3, 1).flatten(1).to(stream)
        self.positions = weights["positional_embedding"].to(stream, copy=True)
        self.positions[0] += weights["class_embedding"]
        self.norm_pre = Norm(weights, "ln_pre", stream)
        heads = len(kernel) // config["vision_cfg"].get("head_width", 64)
        self.transformer = Transformer(
            under(weights, "transformer."), heads, config["quick_gelu"], dtype, stream
        )
        self.norm_post = Norm(weights, "ln_post", torch.float32)
        self.projection = weights["proj"].float()

    def __call__(self, pixels: Tensor) -> Tensor:
        """Embed (n, height, width, 3) normalised pixels."""
        return self.pool(self.tokens(pixels))

    def tokens(self, pixels: Tensor) -> Tensor:
        """The class token and the patches, as they enter the last block."""
        high, wide = self.patch_size
        patches = pixels.unfold(1, high, high).unfold(2, wide, wide).permute(0, 1, 2, 4, 5, 3)
        patches = patches.to(self.patch_weight.dtype).flatten(3).flatten(1, 2)
        x = self.positions.repeat(pixels.shape[0], 1, 1)  # `len` would fix an export's batch
        x[:, 1:] += F.linear(patches, self.patch_weight)
        return self.transformer.advance(self.norm_pre(x))

    def pool(self, tokens: Tensor) -> Tensor:
        return self._embed(self.transformer.last.read(tokens, 0))

    def cells(self, tokens: Tensor) -> Tensor:
        """An embedding of each patch by itself: (n, patches, d)."""
        return self._embed(self.transformer.last.values(tokens[:, 1:]))

    def _embed(self, x: Tensor) -> Tensor:
        return self.norm_post(x.float()) @ self.projection
