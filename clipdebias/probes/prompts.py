"""Reading the prompt vectors that heads are given, and the labels that they stand for."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from clipdebias._utils.arrays import require_finite, require_same_width, to_numpy
from clipdebias.projection.zero_shot import Ensembles, class_prototypes

# A mapping's key type is invariant, so `Hashable` would refuse a dict of strings.
type Prompts = Mapping[Any, ArrayLike] | Ensembles


def named_prototypes(
    prompts: Prompts, seen: Sequence[Hashable] = (), name: str = "class_embeddings"
) -> tuple[list[Hashable], np.ndarray]:
    """The sorted labels that the prompts stand for, and a unit vector for each.

    Prompts that are not keyed by label take those `seen` in the data, or else their positions.
    """
    if isinstance(prompts, Mapping):
        labels = sorted(prompts)
        prompts = [prompts[label] for label in labels]
    else:
        labels = list(seen if len(seen) == len(prompts) else range(len(prompts)))
    if len(labels) < 2 or not set(seen) <= set(labels):
        owner = "y" if name == "class_embeddings" else "the attribute"
        raise ValueError(
            f"{name} has {len(labels)} class(es), but needs two or more and each of "
            f"{owner}'s {list(seen[:10])}; give it as {{label: prompt vectors}}"
        )
    return labels, class_prototypes(prompts, name)


def prototypes_of(labels: Sequence[Hashable], prompts: Prompts, width: int) -> np.ndarray:
    """A unit vector for each of these classes alone, to go with rows of that width."""
    names, prototypes = named_prototypes(prompts, labels)
    require_same_width(X=(width,), class_embeddings=prototypes.shape)
    return prototypes[[names.index(label) for label in labels]]


def pair_differences(pairs: ArrayLike, name: str, width: int) -> np.ndarray:
    """The (m, d) directions between (m, 2, d) pairs of prompts."""
    pairs = to_numpy(pairs, name)
    if pairs.ndim != 3 or pairs.shape[1] != 2:
        raise ValueError(f"{name} must have shape (m, 2, d), not {pairs.shape}")
    require_same_width(**{name: pairs.shape, "class_embeddings": (width,)})
    require_finite(pairs, name)
    return pairs[:, 0] - pairs[:, 1]
