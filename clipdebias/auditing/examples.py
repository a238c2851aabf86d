"""Pictures that show each shortcut: in each class, some that have it and some that lack it."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from clipdebias.auditing.findings import Findings
from clipdebias.auditing.preparation import Prepared
from clipdebias.encoding.decoding import Viewer
from clipdebias.encoding.geometry import Preprocessing
from clipdebias.encoding.sources import BadImageError, Picture

_MOST_SHORTCUTS, _CLASSES_A_SIDE, _PICTURES = 4, 2, 5
_VIEWER = Viewer(Preprocessing(160, 160, resize_mode="longest", fill_color=255), oversampling=2)


@dataclass(frozen=True, eq=False)
class Examples:
    """A row of the page."""

    shortcut: int  # its position among the findings' shortcuts
    label: str
    has_level: bool
    count: int  # of such images
    pictures: list[tuple[str, np.ndarray]]  # paths and pixels


def examples_of(data: Prepared, findings: Findings) -> list[Examples]:
    clues, rows, examples = data.clues, data.rows.take(data.labelled), []
    for index, shortcut in enumerate(findings.shortcuts[:_MOST_SHORTCUTS]):
        has, is_known = (
            shortcut.values == shortcut.levels.index(shortcut.level),
            shortcut.values >= 0,
        )
        for label in shortcut.common_in[:_CLASSES_A_SIDE] + shortcut.rare_in[:_CLASSES_A_SIDE]:
            for side in True, False:
                its = np.flatnonzero(
                    (clues.names[clues.classes] == label) & is_known & (has == side)
                )
                pictures = []
                for row in its[:: max(1, len(its) // _PICTURES)][:_PICTURES]:
                    with suppress(BadImageError):  # ready embeddings may have outlived their files
                        source = rows.images[row] if rows.images else rows.paths[row]
                        pictures.append((rows.paths[row], Picture(row, source).pixels(_VIEWER)))
                examples.append(Examples(index, label, side, len(its), pictures))
    return examples
