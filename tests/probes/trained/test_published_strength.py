"""At their defaults, published methods come near their papers on Waterbirds with RN50."""

import pytest

from clipdebias import group_report
from clipdebias.probes import PPA, ContrastiveAdapter


@pytest.mark.parametrize("reference", ["RN50"], indirect=True)
@pytest.mark.parametrize(
    ("method", "least", "control"),
    [(PPA, 0.75, {"tau": 0}), (ContrastiveAdapter, 0.8, {"first": "prompts", "contrast": 0})],
)
def test_the_worst_group_with_validation(method, least, control, reference):
    train, validation, test = (
        (reference.images[rows.index], rows.y.to_numpy(), rows.place.to_numpy())
        for _, rows in reference.table.groupby("split")
    )

    def worst(**settings):
        head = method(reference.texts[:2], **settings).fit(*train[:2], validation=validation)
        return group_report(test[1], head.predict(test[0]), attribute=test[2]).worst

    assert worst() >= least
    assert worst(**control) < least
