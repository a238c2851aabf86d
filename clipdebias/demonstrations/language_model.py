"""Scoring text under a frozen causal language model, and classifying it in context."""

from collections.abc import Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from clipdebias._utils.hub import bound_hub_timeout
from clipdebias._utils.threads import chunks
from clipdebias.probes.trained.loop import chosen_device

if TYPE_CHECKING:
    from transformers import Cache

Direction = Literal["text_to_label", "label_to_text"]
Example = tuple[str, str]  # a text, and a word for its label
Tokens = list[int]
_BATCH = 16


class LanguageModel:
    """A frozen causal model of the `transformers` package, which classifies texts in context.

    It needs the `language` extra.

    Parameters
    ----------
    name : str, default="distilbert/distilgpt2"
        The model's name on the hub, or its folder.
    direction : {"label_to_text", "text_to_label"}, default="label_to_text"
        Which causes which, and so which comes first: the label (as with sentiment or topic) or
        the text (as with grammar or hate speech).
    device : str, default="auto"
        `"auto"` takes CUDA if there is any.

    Attributes
    ----------
    tokenizer : transformers.PreTrainedTokenizerBase
        The model's own.
    body, output : torch.nn.Module
        The model without its output layer, and that layer.
    vocabulary : (tokens, d) tensor
        Each token's input vector.
    context_length : int
        The most tokens that it reads at once.

    Examples
    --------
    >>> from clipdebias.demonstrations import LanguageModel
    >>> shown = [("cats purr and meow", "animals"), ("stocks fell today", "finance")]
    >>> LanguageModel().classify(["stocks and bonds rose"], ["animals", "finance"], shown).tolist()
    ['finance']
    """

    def __init__(
        self,
        name: str = "distilbert/distilgpt2",
        direction: Direction = "label_to_text",
        device: str = "auto",
    ) -> None:
        try:
            from transformers import AutoModelForCausalLM, AutoTokenizer
        except ImportError as error:
            raise ImportError(
                'LanguageModel needs the language extra: pip install ".[language]"'
            ) from error
        if direction not in ("text_to_label", "label_to_text"):
            raise ValueError(
                f"direction must be 'text_to_label' or 'label_to_text', not {direction!r}"
            )
        self.direction, self.device = direction, chosen_device(device)
        bound_hub_timeout()
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        model = AutoModelForCausalLM.from_pretrained(
            name, use_safetensors=True, dtype=torch.float32
        )
        model.eval().requires_grad_(False).to(self.device)
        self.body, self.output = model.base_model, model.get_output_embeddings()
        self.vocabulary = model.get_input_embeddings().get_parameter("weight")
        self.context_length: int = model.config.max_position_embeddings

    def tokens(self, example: Example) -> tuple[Tokens, Tokens]:
        """The example's cause and its effect."""
        cause, effect = example if self.direction == "text_to_label" else example[::-1]
        first, second = self.tokenizer(
            [f"\n{cause}", f" {effect}"], add_special_tokens=False
        ).input_ids
        return first, second

    def joined(self, examples: Sequence[Example]) -> Tokens:
        """The tokens of these examples, one after another."""
        return [token for example in examples for part in self.tokens(example) for token in part]

    @torch.no_grad()
    def cached(self, prefix: Tokens) -> "Cache":
        """The model's state after these tokens, for `log_likelihoods` to go on from."""
        if len(prefix) > self.context_length:
            raise ValueError(f"the demonstrations are longer than {self.context_length} tokens")
        return self.body(torch.tensor([prefix]).to(self.device), use_cache=True).cache

    def log_likelihoods(
        self,
        pairs: Sequence[tuple[Tokens, Tokens]],
        extra: Tensor | None = None,
        past: "Cache | None" = None,
    ) -> Tensor:
        """log P(second | first) of each pair.

        The rows of `extra` are further tokens, for input and output alike. `past` is a `cached`
        prefix that all share.
        """
        rows = [torch.tensor(first + second) for first, second in pairs]
        ids = pad_sequence(rows, batch_first=True).to(self.device)
        length = ids.shape[1] + (past.get_seq_length() if past else 0)
        if length > self.context_length:
            raise ValueError(f"{length} tokens are more than the model's {self.context_length}")
        size = len(self.vocabulary)
        inputs = self.vocabulary[ids.clamp_max(size - 1)]
        if extra is not None:
            inputs = torch.where(ids[..., None] >= size, extra[(ids - size).clamp_min(0)], inputs)
        if past:
            past = deepcopy(past)
            past.batch_repeat_interleave(len(pairs))
        hidden = self.body(inputs_embeds=inputs, use_cache=bool(past), cache=past)[0]

        # The output layer is much of the work, so it runs only where a token is scored.
        spans = [range(len(first), len(first) + len(second)) for first, second in pairs]
        owners, places = torch.tensor([(r, p) for r, s in enumerate(spans) for p in s]).to(ids).T
        states = hidden[owners, places - 1]
        logits = self.output(states)
        if extra is not None:
            logits = torch.cat([logits, states @ extra.T], dim=1)
        losses = torch.nn.functional.cross_entropy(logits, ids[owners, places], reduction="none")
        return losses.new_zeros(len(pairs)).index_add(0, owners, -losses)

    @torch.no_grad()
    def classify(
        self, texts: Sequence[str], labels: Sequence[str], demonstrations: Sequence[Example] = ()
    ) -> np.ndarray:
        """For each text, the label that makes it likeliest after the demonstrations."""
        prefix = self.joined(demonstrations)
        past = self.cached(prefix) if prefix else None
        pairs = [self.tokens((text, label)) for text in texts for label in labels]
        scores = torch.cat(
            [self.log_likelihoods(some, past=past) for some in chunks(pairs, _BATCH)]
        )
        return np.array(labels)[scores.view(len(texts), -1).argmax(dim=1).cpu().numpy()]
