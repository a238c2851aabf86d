"""`clipdebias demo`: the whole job on pictures that need no download."""

from collections.abc import Iterator

from clipdebias.datasets.planted import bare_backgrounds, shapes_on_photos
from clipdebias.encoding.encoder import Encoder
from clipdebias.metrics import group_report
from clipdebias.probes import LinearProbe, ProjectedProbe

_AGREEMENT = 0.97


def run_demo(encoder: Encoder) -> Iterator[str]:
    """The demo's paragraphs, each as soon as it is known."""
    train = shapes_on_photos(200, _AGREEMENT, seed=0)
    test = shapes_on_photos(160, 0.5, seed=1)
    backgrounds = bare_backgrounds(30, seed=2)
    yield (
        f"Circle or square? In {_AGREEMENT:.0%} of the {len(train.images)} training pictures, a "
        "circle is on a photo of a temple\nand a square on a photo of a flower. In the "
        f"{len(test.images)} test pictures, the photo is no clue."
    )
    X_train, X_test, pool = map(encoder.images, (train.images, test.images, backgrounds))

    plain = LinearProbe().fit(X_train, train.label)
    before = group_report(test.label, plain.predict(X_test), attribute=test.background)
    yield f"1. A linear probe on CLIP {encoder.model} learns the background:\n\n{before}"

    fixed = ProjectedProbe(plain, pool=pool, k=10).fit(X_train, train.label)
    after = group_report(test.label, fixed.predict(X_test), attribute=test.background)
    yield (
        f"2. The same probe, with {fixed.k} of {len(pool)} bare backgrounds, drawn at random, "
        f"projected out\nof each test picture:\n\n{after}"
    )
    yield (
        f"Worst-group accuracy: {before.worst:.1%} before, {after.worst:.1%} after.\n"
        "Labels used: the class, to fit and to select; none to predict."
    )
