"""One call's prompts: those in the cache are read from it, and the rest encoded and saved."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from clipdebias._utils.threads import chunks
from clipdebias.encoding.cache import Shelf, digest
from clipdebias.encoding.image_job import progress_bar
from clipdebias.encoding.runners import Runners

MOST_PROMPT_CHARACTERS = 10_000
_PROMPTS_PER_STEP = 2048


def list_prompts(prompts: str | Iterable[str]) -> list[str]:
    prompts = [prompts] if isinstance(prompts, str) else list(prompts)
    for row, prompt in enumerate(prompts):
        if not isinstance(prompt, str):
            raise TypeError(f"prompts[{row}] is a {type(prompt).__name__}, not a string")
        if len(prompt) > MOST_PROMPT_CHARACTERS:
            raise ValueError(
                f"prompts[{row}] has {len(prompt):,} characters, more than the limit of "
                f"{MOST_PROMPT_CHARACTERS:,}"
            )
    return prompts


@dataclass(frozen=True)
class TextJob:
    shelf: Shelf
    width: int
    runners: Runners
    progress: bool

    def embed(self, prompts: list[str], normalize: bool) -> np.ndarray:
        vectors = np.empty((len(prompts), self.width), np.float32)
        keys = (digest(prompt.encode(errors="surrogatepass")) for prompt in prompts)
        if not (wanted := self.shelf.fill(vectors, keys)):
            return vectors

        runner = self.runners.text()
        cut: list[int] = []
        shown = self.progress and len(wanted) > _PROMPTS_PER_STEP
        with progress_bar(len(wanted), "Encoding", "prompt", shown) as bar:
            for step in chunks(list(wanted.items()), _PROMPTS_PER_STEP):
                encoded = runner.run([prompts[rows[0]] for _, rows in step], normalize)
                whole = []
                for (key, rows), vector in zip(step, encoded, strict=True):
                    vectors[rows] = vector
                    if runner.cuts(prompts[rows[0]]):
                        cut += rows  # and left out of the cache, so that every run warns
                    else:
                        whole.append((key, vector))
                self.shelf.save(whole)
                bar.update(len(step))
        if cut:
            warnings.warn(
                f"{len(cut)} prompt(s) were cut at the model's limit of {runner.context_length} "
                f"tokens; the first is row {cut[0]}: {prompts[cut[0]][:60]!r}...",
                stacklevel=3,
            )
        return vectors
