"""The one contract that every head keeps."""

import inspect
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone, is_classifier
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from clipdebias import probes
from clipdebias.probes.docstrings import entries
from tests.probes.heads import HEADS, USES, needed_labels, quick_settings, vector_settings

NAMES = np.array(["ant", "bee", "cat"])
SIDES = np.random.default_rng(0).choice(["in", "out", "up"], 150)
METHODS = "predict", "predict_proba", "decision_function"
# Forms that train or predict by another path than the default does.
VARIANTS = [("CMLE", {"form": "implicit", "epochs": 4}), ("Backdoor", {"prior": "adjusted"})]


def problem(name, classes=3):
    """An unfitted head, and easy rows whose labels do not first occur in sorted order."""
    codes = np.arange(150)[::-1] % classes
    X = np.random.default_rng(0).standard_normal((150, 6)) + 6 * np.eye(6)[codes]
    vectors = vector_settings(name, np.eye(6)[:classes], idle=np.eye(6)[5])
    return SimpleNamespace(
        head=HEADS[name](**quick_settings(name), **vectors),
        X=np.stack([X, X], axis=1) if name == "ATED" else X,
        y=NAMES[codes],
        codes=codes,
        # Backdoor's own clusters would be the classes, as these rows have no shortcut.
        given={"attribute": SIDES} if name == "Backdoor" else needed_labels(name, SIDES),
    )


def test_there_are_24_heads_and_every_public_estimator_is_one():
    assert len(HEADS) == 24
    assert {name for name in probes.__all__ if hasattr(getattr(probes, name), "fit")} == {*HEADS}


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("name", "form"), [(name, {}) for name in HEADS] + VARIANTS, ids=str)
def test_a_head_is_a_classifier_that_answers_in_the_users_labels(name, form, classes):
    case = problem(name, classes)
    head, X, y = case.head.set_params(**form), case.X, case.y
    assert is_classifier(head)
    for method in METHODS:
        with pytest.raises(NotFittedError):
            getattr(head, method)(X)

    settings, state = head.get_params(), torch.get_rng_state()
    X.flags.writeable = False
    with torch.no_grad():
        assert head.fit(X, y, **case.given) is head
    assert torch.equal(state, torch.get_rng_state())
    assert all(value is settings[key] for key, value in head.get_params().items())
    described = ", ".join(entries(type(head).__doc__, "Attributes")).split(", ")
    assert {key for key in vars(head) if key.endswith("_")} <= set(described)

    predicted, probabilities, scores = (getattr(head, method)(X) for method in METHODS)
    assert head.classes_.tolist() == NAMES[:classes].tolist()
    assert head.score(X, y) == np.mean(predicted == y) > 0.9
    assert head.score(X, y, sample_weight=predicted == y) == 1
    assert probabilities.shape == (150, classes)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert scores.shape == ((150,) if classes == 2 else (150, classes))
    best = (scores > 0).astype(int) if classes == 2 else scores.argmax(axis=1)
    np.testing.assert_array_equal(head.classes_[best], predicted)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), best)
    for part in slice(1), slice(None, None, -7):  # a row's answer does not depend on the others
        np.testing.assert_allclose(head.predict_proba(X[part]), probabilities[part], atol=1e-4)

    pipeline = Pipeline([("as_is", FunctionTransformer()), ("head", clone(head))])
    pipeline.fit(X, y, **{f"head__{key}": value for key, value in case.given.items()})
    again = pickle.loads(pickle.dumps(pipeline))
    np.testing.assert_array_equal(again.predict_proba(X), probabilities)


@pytest.mark.parametrize("name", HEADS)
def test_a_column_of_labels_one_hot_rows_and_tensors_have_the_obvious_reading(name):
    case = problem(name)
    head, X, y, given = case.head, case.X, case.y, case.given
    with pytest.warns(DataConversionWarning):  # as in scikit-learn
        expected = head.fit(X, y[:, None], **given).predict(X)
    assert np.mean(expected == y) > 0.9

    table = pd.get_dummies(y)
    np.testing.assert_array_equal(head.fit(X, table, **given).predict(X), expected)
    assert head.score(X, table) == head.score(X, y)

    rows, one_hot = torch.tensor(X, requires_grad=True), torch.eye(3)[case.codes.copy()]
    np.testing.assert_array_equal(NAMES[head.fit(rows, one_hot, **given).predict(rows)], expected)


@pytest.mark.parametrize("name", HEADS)
def test_bad_input_is_named(name):
    case = problem(name)
    holed = case.X.copy()
    holed[7] = np.nan
    for X, y, message in [
        (holed, case.y, "X has NaN or infinite values, first in row 7"),
        (case.X, case.y[:9], "y has 9 labels for 150 rows"),
        (case.X, [*case.y[:-1], None], "y has a missing value in row 149"),
        (case.X, np.ones((150, 3)), "y must have one label for each row, or one-hot rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            case.head.fit(X, y, **case.given)


@pytest.mark.parametrize("name", HEADS)
def test_fit_takes_only_what_the_head_uses_under_the_shared_names(name):
    case = problem(name)
    uses = {*USES[name], *(["validation"] if hasattr(case.head, "epochs") else [])}
    assert set(inspect.signature(case.head.fit).parameters) == {"X", "y", *uses}
    for argument in {"attribute", "background", "environment", "validation"} - uses:
        with pytest.raises(TypeError, match=argument):
            case.head.fit(case.X, case.y, **{argument: SIDES})


@pytest.mark.filterwarnings("ignore:.*fewer than")
@pytest.mark.parametrize(("name", "argument"), [(n, a) for n in HEADS for a in USES[n]])
def test_what_fit_takes_changes_the_head(name, argument):
    case = problem(name, classes=2)
    balanced = probes.LinearProbe(C=1, balance="groups")
    settings = {
        ("CausalBalancing", "attribute"): {"first_epochs": 20},
        ("LinearProbe", "attribute"): {"balance": "groups"},
        ("LNL", "attribute"): {"warm_up": 0},
        ("ProjectedProbe", "attribute"): {"head": balanced},
        ("ProjectedProbe", "background"): {"source": "own"},
    }.get((name, argument), {})
    head, rng, answers = case.head.set_params(**settings), np.random.default_rng(0), []
    own = {"background": case.X[::-1]} if settings.get("source") else {}
    for _ in range(2):
        value = rng.normal(size=(150, 6)) if argument == "background" else rng.integers(2, size=150)
        answers.append(
            head.fit(case.X, case.y, **{argument: value}).decision_function(case.X, **own)
        )
    assert not np.allclose(*answers)


@pytest.mark.parametrize(
    ("head", "given", "ignored"),
    [
        (probes.LinearProbe(), ["attribute"], "attribute"),
        (probes.LinearProbe(balance="classes"), ["attribute"], "attribute"),
        (probes.LinearProbe(C=1, cv=3), [], "cv"),
        (probes.ProjectedProbe(pool=np.eye(6)), ["attribute"], "attribute"),
        (probes.ProjectedProbe(pool=np.eye(6)), ["background"], "background"),
        (probes.JTT(patience=2), [], "patience"),
        (probes.Backdoor(n_clusters=3), ["attribute"], "n_clusters"),
        (probes.CMLE(hidden=8), ["attribute"], "hidden"),
        (probes.LNL(torch.nn.Identity(), hidden=8), ["attribute"], "hidden"),
        (probes.CausalBalancing(), ["attribute", "environment"], "attribute"),
        (probes.CausalBalancing(n_components=2), ["attribute"], "n_components"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_what_its_other_arguments_leave_unused_is_refused(head, given, ignored):
    case = problem("LinearProbe")
    with pytest.raises(ValueError, match=f"would ignore {ignored}="):
        head.fit(case.X, case.y, **dict.fromkeys(given, SIDES))


@pytest.mark.parametrize("name", [name for name in HEADS if hasattr(HEADS[name], "random_state")])
def test_random_state_may_be_a_generator_and_predictions_still_repeat(name):
    case = problem(name)
    head = case.head.set_params(random_state=np.random.RandomState(1))
    head.fit(case.X, case.y, **case.given)
    np.testing.assert_array_equal(head.predict_proba(case.X), head.predict_proba(case.X))
