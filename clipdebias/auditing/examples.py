"""The pictures that the report shows. They are read at once, as their files may not last."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from clipdebias._utils.threads import thread_pool
from clipdebias.auditing.findings import Findings
from clipdebias.auditing.preparation import Prepared
from clipdebias.discovery.clues import Clues
from clipdebias.discovery.shortcut import Shortcut
from clipdebias.encoding.decoding import Viewer
from clipdebias.encoding.geometry import Preprocessing
from clipdebias.encoding.sources import BadImageError, Picture

_MOST_FINDINGS, _CLASSES_A_SIDE, _IN_A_ROW = 4, 2, 6
LISTED = 12  # rows of each list
_VIEWER = Viewer(Preprocessing(176, 176, resize_mode="longest", fill_color=255), oversampling=2)


@dataclass(frozen=True, eq=False)
class Strip:
    """Images of one class that have a finding, or that lack it."""

    label: str
    has_it: bool
    is_exception: bool
    count: int
    rows: list[int]  # an even sample of them


@dataclass(frozen=True, eq=False)
class Examples:
    strips: dict[Shortcut, list[Strip]]
    pictures: dict[int, tuple[str, np.ndarray]]  # paths and pixels, by labelled row


def examples_of(data: Prepared, findings: Findings, counted: np.ndarray) -> Examples:
    shown = findings.shortcuts + findings.undecided + findings.harder + findings.harmless
    strips = {one: _strips(one, data.clues, counted) for one in shown[:_MOST_FINDINGS]}
    wanted = {row for its in strips.values() for strip in its for row in strip.rows}
    advice, rows, labelled, pictures = findings.advice, data.rows, data.labelled, {}
    for table in advice.wrong_labels, advice.conflicts, advice.copies:
        wanted.update(table.index[:LISTED])

    def read(row: int) -> None:
        path = rows.paths[labelled[row]]
        with suppress(BadImageError):  # ready embeddings may have outlived their files
            source = rows.images[labelled[row]] if rows.images else path
            pictures[row] = path, Picture(row, source).pixels(_VIEWER)

    with thread_pool() as pool:
        list(pool.map(read, wanted))
    return Examples(strips, pictures)


def _strips(one: Shortcut, clues: Clues, counted: np.ndarray) -> list[Strip]:
    has, strips = one.values == one.levels.index(one.level), []
    for label in one.common_in[:_CLASSES_A_SIDE] + one.rare_in[:_CLASSES_A_SIDE]:
        is_its = counted & (clues.names == label)[clues.classes] & (one.values >= 0)
        for side in True, False:
            its = np.flatnonzero(is_its & (has == side))
            is_against = bool(one.rare_in) and side != (label in one.common_in)
            is_few = 2 * len(its) < is_its.sum()
            is_exception = is_against and (is_few or clues.answers is not None)
            some = its[:: max(1, len(its) // _IN_A_ROW)][:_IN_A_ROW].tolist()
            strips.append(Strip(label, side, is_exception, len(its), some))
    return strips
