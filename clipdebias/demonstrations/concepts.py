"""Latent-concept demonstration selection (Wang, Zhu et al., 2023)."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from typing import Self

import numpy as np
import torch
from torch import Tensor

from clipdebias._utils.threads import chunks
from clipdebias.demonstrations.language_model import Example, LanguageModel, Tokens
from clipdebias.probes.trained.loop import Plan, train

_TEMPERATURE = 50
_MOST_ORDERED = 5  # demonstrations, of which every order is tried


class LatentConcepts:
    """Learns a few tokens that stand for each task, then picks the examples that imply them.

    Parameters
    ----------
    model : LanguageModel
        It stays frozen, and sets the causal direction.
    n_tokens : int, default=10
        For each task. They are tied to the output layer.
    steps : int, default=200
        Of training.
    batch_size : int, default=8
        Examples in a step.
    learning_rate : float, default=0.01
        AdamW's at the first step, which falls linearly.
    seed : int, default=0
        Seeds the tokens' start and the batches.

    Attributes
    ----------
    tasks_ : list of str
        The tasks' names.
    concepts_ : (tasks * n_tokens, d) tensor
        The learnt tokens' vectors.

    Examples
    --------
    >>> from clipdebias.demonstrations import LanguageModel, LatentConcepts
    >>> examples = [("a joy", "positive"), ("a bore", "negative"), ("superb", "positive")]
    >>> concepts = LatentConcepts(LanguageModel(), n_tokens=2, steps=2, batch_size=2)
    >>> chosen = concepts.fit({"films": examples}).select(examples, k=2, balanced=True)
    >>> sorted(examples[row][1] for row in chosen)
    ['negative', 'positive']
    """

    def __init__(
        self,
        model: LanguageModel,
        *,
        n_tokens: int = 10,
        steps: int = 200,
        batch_size: int = 8,
        learning_rate: float = 1e-2,
        seed: int = 0,
    ) -> None:
        self.model, self.n_tokens, self.seed = model, n_tokens, seed
        self.steps, self.batch_size, self.learning_rate = steps, batch_size, learning_rate

    def fit(self, tasks: Mapping[str, Sequence[Example]]) -> Self:
        """Train each task's tokens as a prefix to its (text, label) examples."""
        if not tasks or not all(map(len, tasks.values())):
            raise ValueError("tasks must be {name: examples}, with at least one example of each")
        self.tasks_, rng = list(tasks), np.random.default_rng(self.seed)
        start = rng.choice(len(self.model.vocabulary), len(tasks) * self.n_tokens, replace=False)
        concepts = torch.nn.ParameterList([self.model.vocabulary[start.tolist()].clone()])

        def step() -> Iterator[Tensor]:
            pairs = []
            for turn in rng.integers(len(tasks)) + np.arange(self.batch_size):
                examples = tasks[task := self.tasks_[turn % len(tasks)]]
                cause, effect = self.model.tokens(examples[int(rng.integers(len(examples)))])
                pairs.append((self._tokens_of(task) + cause, effect))
            scored = sum(len(effect) for _, effect in pairs)
            yield -self.model.log_likelihoods(pairs, concepts[0]).sum() / scored

        optimizer = torch.optim.AdamW(concepts.parameters(), self.learning_rate)
        with torch.enable_grad():
            train(Plan(concepts, optimizer, step), self.steps)
        self.concepts_ = concepts[0].detach()
        return self

    def scores(self, examples: Sequence[Example], task: str | None = None) -> np.ndarray:
        """How strongly each example implies `task`, which may be left out if there is only one."""
        return self._scores([[example] for example in examples], task)

    def select(
        self,
        examples: Sequence[Example],
        k: int = 4,
        task: str | None = None,
        *,
        balanced: bool = False,
    ) -> list[int]:
        """The positions of the k best examples, in their best order.

        The best may all have one label; `balanced` takes from the labels in turn.
        """
        ranked = np.argsort(-self.scores(examples, task), kind="stable").tolist()
        if balanced:
            labels = [examples[row][1] for row in ranked]
            turns = [labels[:place].count(label) for place, label in enumerate(labels)]
            ranked = [ranked[place] for place in np.argsort(turns, kind="stable")]
        orders = list(permutations(ranked[:k])) if k <= _MOST_ORDERED else [tuple(ranked[:k])]
        scores = self._scores([[examples[row] for row in order] for order in orders], task)
        return list(orders[scores.argmax()])

    @torch.no_grad()
    def _scores(self, sequences: Sequence[Sequence[Example]], task: str | None) -> np.ndarray:
        if task not in self.tasks_ and (task is not None or len(self.tasks_) > 1):
            raise ValueError(f"task must be one of {self.tasks_}, not {task!r}")
        pairs = [(self.model.joined(s), self._tokens_of(t)) for s in sequences for t in self.tasks_]
        parts = [self.model.log_likelihoods(some, self.concepts_) for some in chunks(pairs, 16)]
        fits = torch.cat(parts).view(len(sequences), -1).double().cpu() / self.n_tokens
        if task is None or len(self.tasks_) == 1:  # where the softmax would be constant
            return fits[:, 0].numpy()
        return (fits / _TEMPERATURE).softmax(dim=1)[:, self.tasks_.index(task)].numpy()

    def _tokens_of(self, task: str) -> Tokens:
        first = len(self.model.vocabulary) + self.tasks_.index(task) * self.n_tokens
        return list(range(first, first + self.n_tokens))
