"""The causal text transformer, run on prompts without their padding."""

import torch
from torch import Tensor

from clipdebias.encoding.configs import ModelConfig
from clipdebias.encoding.towers.layers import Norm, Weights, under
from clipdebias.encoding.towers.transformer import Transformer

_TOKENS_PER_BATCH = 1024


class CausalText:
    """Always float32: prompts are few, and their vectors steer everything else."""

    def __init__(self, weights: Weights, config: ModelConfig) -> None:
        dtype = torch.float32
        self.vocabulary = weights["token_embedding.weight"]
        self.positions = weights["positional_embedding"].float()
        heads = config["text_cfg"].get("heads", 8)
        self.transformer = Transformer(
            under(weights, "transformer."), heads, config["quick_gelu"], dtype, dtype
        )
        self.norm = Norm(weights, "ln_final", dtype)
        self.projection = weights["text_projection"].float()

    def __call__(self, tokens: Tensor) -> Tensor:
        """Embed (n, context) token ids."""
        # Nothing after the end-of-text token, which has the highest id, can affect it.
        lengths = tokens.argmax(dim=1) + 1
        pooled = self.positions.new_empty(len(tokens), self.positions.shape[1])
        for length in lengths.unique().tolist():
            alike = (lengths == length).nonzero()[:, 0]
            for rows in alike.split(self._batch_size(length)):
                x = self.vocabulary[tokens[rows, :length]] + self.positions[:length]
                pooled[rows] = self.transformer.last.read(self.transformer.advance(x, True), -1)
        return self.norm(pooled) @ self.projection

    def _batch_size(self, length: int) -> int:
        # A CPU wants its activations to stay in cache; a GPU wants few launches.
        return max(1, _TOKENS_PER_BATCH * (1 if self.positions.is_cpu else 16) // length)
