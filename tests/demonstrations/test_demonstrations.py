from itertools import product

import numpy as np
import pytest
import torch

from clipdebias.demonstrations import (
    LanguageModel,
    LatentConcepts,
    exemplar_scores,
    select_exemplars,
)

FILMS = [
    (f"the {thing} was {word}", label)
    for thing, (word, label) in product(
        ["film", "acting", "plot", "ending"],
        [
            ("wonderful", "positive"),
            ("moving", "positive"),
            ("dull", "negative"),
            ("awful", "negative"),
        ],
    )
]
SUMS = [
    (f"{a} + {b} = {a + b}", ["even", "odd"][(a + b) % 2]) for a, b in product(range(4), repeat=2)
]


@pytest.fixture(scope="module")
def model():
    pytest.importorskip("transformers")
    return LanguageModel("distilbert/distilgpt2", device="cpu")


@pytest.mark.parametrize("direction", ["label_to_text", "text_to_label"])
def test_a_concept_picks_its_own_task_and_the_other_does_not(model, direction, monkeypatch):
    monkeypatch.setattr(model, "direction", direction)
    concepts = LatentConcepts(model, n_tokens=4, steps=25, batch_size=4, learning_rate=0.03)
    concepts.fit({"films": FILMS[::2], "sums": SUMS[::2]})
    pool = FILMS[1::2] + SUMS[1::2]
    assert max(concepts.select(pool, 3, "films")) < 8
    assert min(concepts.select(pool, 3, "sums")) >= 8
    assert len({FILMS[row][1] for row in concepts.select(FILMS, 2, "films", balanced=True)}) == 2
    with pytest.raises(ValueError, match="task must be one of"):
        concepts.scores(pool)


@pytest.mark.filterwarnings("error::FutureWarning")
def test_a_cached_prefix_scores_as_the_whole_text_does(model):
    labels, shown, texts = ["negative", "positive"], FILMS[:4], [text for text, _ in FILMS[4:10]]
    pairs = [model.tokens((text, label)) for text in texts for label in labels]
    whole = model.log_likelihoods(
        [(model.joined(shown) + cause, effect) for cause, effect in pairs]
    )
    expected = np.array(labels)[whole.view(-1, 2).argmax(dim=1).numpy()]
    past = model.cached(model.joined(shown))
    torch.testing.assert_close(model.log_likelihoods(pairs, past=past), whole, atol=1e-3, rtol=0)
    np.testing.assert_array_equal(model.classify(texts, labels, shown), expected)
    with pytest.raises(ValueError, match="longer than 1024"):
        model.classify(texts, labels, FILMS * 20)


def test_exemplars_avoid_flipped_labels_and_the_worst_scored_do_not():
    rng = np.random.default_rng(0)
    truth, is_flipped = rng.integers(2, size=400), rng.random(400) < 0.3
    X = rng.standard_normal((400, 16)) + 3 * np.eye(16)[truth] + 3 * np.eye(16)[5]
    y, prompts = truth ^ is_flipped, np.eye(16)[:2] + 0.3 * rng.standard_normal((2, 16))
    chosen = select_exemplars(X, y, prompts, 10)
    assert y[chosen].tolist() == [0] * 10 + [1] * 10
    assert is_flipped[chosen].mean() <= 0.05
    assert is_flipped[np.argsort(exemplar_scores(X, y, prompts))[:20]].mean() > 0.9
    rare = np.arange(400) < 30
    assert rare[select_exemplars(X, y, prompts, 3, attribute=rare)].mean() == 0.5
