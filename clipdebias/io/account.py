"""Saying how an input was read, so that no misreading is silent."""

from collections import Counter

from clipdebias.io.names import SPLITS
from clipdebias.io.rows import Rows

_MOST_SHOWN = 10


def account(rows: Rows, layout: str, origin: str | None, warnings: list[str]) -> str:
    """A line on the layout, a line on the classes and splits, and one for each warning."""
    unit = ("row" if rows.images is None else "picture") + "s" * (len(rows) != 1)
    labels = f"with labels from {origin}" if origin else "with no labels"
    facts = []
    if rows.label is not None:
        counts = Counter(rows.label.tolist())
        unlabelled = counts.pop("", 0)
        shown = [f"{name[:40]} {counts[name]:,}" for name in sorted(counts)[:_MOST_SHOWN]]
        shown += ["..."] * (len(counts) > _MOST_SHOWN)
        classes = f"{len(counts):,} class{'es' * (len(counts) != 1)}: {', '.join(shown)}"
        facts.append(classes + (f"; {unlabelled:,} with no label" if unlabelled else ""))
    sides = Counter([] if rows.split is None else rows.split.tolist())
    given = ", ".join(f"{name} {sides[name]:,}" for name in SPLITS if sides[name])
    facts.append(f"Splits: {given or 'none given'}")
    lines = [
        f"Read {len(rows):,} {unit} from {layout}, {labels}.",
        " ".join(fact if fact.endswith(".") else f"{fact}." for fact in facts),
        *(f"Note: {warning}." for warning in warnings),
    ]
    return "\n".join(
        "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines
    )
