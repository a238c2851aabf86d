"""What heads share is described once, and added to each one's docstring for `help()`."""

import inspect
import re
from collections.abc import Callable

# One idea has one name in every head, and this is what the name means.
_VOCABULARY = """
Parameters
----------
X : (n, d) array or tensor
    Embeddings.
y : (n,) array, list or tensor
    Class labels of any type, in which the head then answers. One-hot rows stand for the
    positions of their columns, or in a DataFrame for their names.
attribute : (n,) or (n, m) array
    Each row's value of the shortcut, or of m shortcuts. A group is a (class, attribute) pair.
background : (n, d) array or tensor
    Embeddings of each row's background, such as `Encoder.separate` gives.
environment : (n,) array
    Where each row comes from, such as its site.
validation : tuple
    Held-out (X, y, attribute), whose worst group picks the epoch, or (X, y) for the worst class.
class_embeddings : dict or array
    `{label: prompt vectors}`, as `Encoder.named_texts` gives. Or what `zero_shot` takes, with the
    classes in the sorted order of their labels.
spurious : dict or array
    Prompts that name the attribute's values: `{value: prompt vectors}`, or a vector for each
    value, in sorted order.
cv : int
    The number of folds, in which the head chooses its own settings on the training rows.
hidden : int
    The width of the learnt features.
n_clusters : int
    How many k-means clusters stand for the confounder.
temperature : float
    What the contrastive loss divides cosines by.
random_state : int, RandomState or None
    Seeds whatever the head draws at random.
"""
_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)


def sections(docstring: str | None) -> dict[str, str]:
    """A numpydoc docstring's sections by heading. What precedes the first is under ""."""
    parts = ["", *_HEADING.split(inspect.cleandoc(docstring or ""))]
    return {heading: text.strip() for heading, text in zip(parts[::2], parts[1::2], strict=True)}


def entries(docstring: str | None, heading: str) -> dict[str, str]:
    """A section's entries, each with its description, by the name that starts them."""
    found = re.findall(
        r"^(([^\s:][^:\n]*).*(?:\n+ .*)*)", sections(docstring).get(heading, ""), re.M
    )
    return {name.strip(): entry for entry, name in found}


def documented[T](cls: type[T]) -> type[T]:
    """Complete the docstrings of a class and its methods, from its bases and the vocabulary."""
    if cls.__doc__ is None:  # as under `python -OO`
        return cls
    inherited = [b.__doc__ for b in cls.__mro__[::-1] if b.__module__.startswith("clipdebias.")]
    attributes = {k: v for doc in inherited for k, v in entries(doc, "Attributes").items()}
    cls.__doc__ = _rewritten(cls.__doc__, _parameters(cls, inherited), [*attributes.values()])
    for name in vars(cls):
        method = None if name.startswith("_") else inspect.unwrap(getattr(cls, name))
        if inspect.isfunction(method) and (doc := method.__doc__):
            method.__doc__ = _rewritten(doc, _parameters(method, [doc]), [])
    return cls


def _parameters(function: Callable[..., object], docstrings: list[str | None]) -> list[str]:
    """Each argument's entry in the last docstring that has one, with the function's default."""
    known = {k: v for d in (_VOCABULARY, *docstrings) for k, v in entries(d, "Parameters").items()}
    described = []
    for name, parameter in inspect.signature(function).parameters.items():
        if entry := known.get(f"**{name}" if parameter.kind == parameter.VAR_KEYWORD else name):
            title, _, description = entry.partition("\n")
            title = title.partition(", default=")[0]
            if parameter.default is not parameter.empty:
                title += f", default={parameter.default!r}"
            described.append(f"{title}\n{description}")
    return described


def _rewritten(docstring: str, parameters: list[str], attributes: list[str]) -> str:
    own = sections(docstring)
    made = {"Parameters": "\n".join(parameters), "Attributes": "\n".join(attributes)}
    rest = {heading: text for heading, text in own.items() if heading and heading not in made}
    headed = (f"{h}\n{'-' * len(h)}\n{text}" for h, text in (made | rest).items() if text)
    return "\n\n".join([own[""], *headed]) + "\n"
