"""Prompts to vectors."""

import threading
from collections.abc import Sequence

import numpy as np
import open_clip
import torch
import torch.nn.functional as F

from clipdebias.encoding import hardware
from clipdebias.encoding.towers.loading import Model


class TextRunner:
    def __init__(self, model: Model) -> None:
        self.device = model.device
        model.checkpoint.require_transformers("hf_tokenizer_name")
        self.tokenizer = open_clip.get_tokenizer(model.checkpoint.model)
        self.context_length: int = self.tokenizer.context_length
        self.tower = model.text_tower()
        self._tokenizing = threading.Lock()  # a Hugging Face tokenizer keeps each call's length

    def run(self, prompts: Sequence[str], normalize: bool) -> np.ndarray:
        tokens = self._tokens(list(prompts), self.context_length)
        with hardware.inference(self.device):
            vectors = self.tower(tokens.to(self.device)).float()
            return (F.normalize(vectors, dim=1) if normalize else vectors).cpu().numpy()

    def cuts(self, prompt: str) -> bool:
        """Whether a prompt is too long for the model."""
        if prompt.isascii() and len(prompt) < self.context_length // 2:
            return False
        # Tokenizers only agree on truncating. If one more word changes nothing even when there
        # is room for one more token, the prompt overflows.
        tokens = self._tokens([prompt, f"{prompt} a"], self.context_length + 1)
        return torch.equal(tokens[0], tokens[1])

    def _tokens(self, prompts: list[str], length: int) -> torch.Tensor:
        with self._tokenizing:
            return self.tokenizer(prompts, context_length=length)
