"""The exam plants what it says, and `bench audit` marks it."""

import numpy as np
import pytest

from clipdebias.studies.exam import bench, edits
from clipdebias.studies.exam.drawing import Bias, ExamSet, write_set
from clipdebias.studies.exam.sets import DEVELOPMENT, SET_ASIDE

GREY = ExamSet("grey", "pets", 2, 50, 10, [Bias((edits.untouched, edits.grey), [1], 0.8, "grey")])


@pytest.fixture(scope="module")
def root(crops, tmp_path_factory):
    root = tmp_path_factory.mktemp("sources")
    for folder in "pets/cat", "pets/dog", "intel/sea", "imagenette/n03445777":
        (root / folder).mkdir(parents=True)
        for row in range(60 if "pets" in folder else 1):
            crops[row % 12].rotate(3 * row + 90 * ("dog" in folder)).save(
                root / folder / f"{row}.jpg"
            )
    return root


def test_given_images_are_biased_and_later_ones_even(root, tmp_path):
    given, later = write_set(GREY, root, tmp_path)
    assert given.groupby("label")[0].mean().to_dict() == {"cat": 0.8, "dog": 0.2}
    assert later.groupby("label")[0].mean().tolist() == [0.5, 0.5]
    colour = np.array([np.ptp(edits.read_photo(path), axis=2).max() for path in given["path"]])
    assert ((colour < 3) == given[0]).all()
    with pytest.raises(ValueError, match="too few photos of cat"):
        write_set(ExamSet("large", "pets", 2, 60, 10), root, tmp_path)


def test_every_edit_changes_the_picture(root, crops):
    values = {v for exam in DEVELOPMENT + SET_ASIDE for bias in exam.biases for v in bias.values}
    simple = [v for v in values if callable(v) and not v.__qualname__.startswith(("on_", "beside"))]
    photo = crops[0].resize((224, 224))
    for edit in *simple, edits.on_scene("sea"), edits.beside("golf ball"):
        edited = edit(photo.copy(), edits.Chance(np.random.default_rng(0), root))
        assert (edited.tobytes() == photo.tobytes()) == (edit is edits.untouched)


def test_the_command_marks_each_set(run, tiny_model, root, monkeypatch):
    monkeypatch.setattr(bench, "PARTS", {"development": [GREY], "set-aside": []})
    options = "--root", root, "--seeds", 1, "--only", "grey", "--model", tiny_model
    said = run("bench", "audit", *options)
    assert "| grey | 100" in said
    assert "planted shortcuts named" in said
    assert "precision at 10" in said
