"""Every `clipdebias bench` runs from files to tables, on a few made-up pictures."""

import json
import re
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from clipdebias.studies.celeba import _LEFT_OUT, _VISIBLE

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def picture(crops, tmp_path, monkeypatch):
    """Save a new picture under the working folder."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)

    def picture(name):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        crops[rng.integers(12)].resize((40, 40)).rotate(rng.uniform(0, 360)).save(name)

    return picture


def test_waterbirds_runs_the_rows_that_its_inputs_allow(run, tiny_model, picture):
    scenes = ["/b/bamboo_forest", "/f/forest/broadleaf"], ["/o/ocean", "/l/lake/natural"]
    rows, boxes = ["img_id,img_filename,y,split,place,place_filename"], []
    for n, (split, y, place, kind, _) in enumerate(product(range(3), *[range(2)] * 4), start=1):
        rows.append(f"{n},a/{n}.jpg,{y},{split},{place},{scenes[place][kind]}/{n}.jpg")
        boxes.append(f"{n} 5.0 5.0 20.0 20.0")
        for name in f"birds/a/{n}.jpg", f"masks/a/{n}.png", f"places{scenes[place][kind]}/{n}.jpg":
            picture(name)
    Path("birds/metadata.csv").write_text("\n".join(rows))
    Path("boxes.txt").write_text("\n".join(boxes))
    folders = "places", "land/bamboo_forest", "land/broadleaf", "water/ocean", "water/river"
    for folder, n in product(folders, range(10)):
        picture(f"pool/{folder}/{n}.jpg")

    command = "bench", "waterbirds", "--root", "birds", "--model", tiny_model, "--draws", 2
    everything = run(*command, "--seeds", 1)
    assert "not run" in everything
    assert re.search(
        r"GroupDRO +\| [\d.]+ .*\| groups +\| groups \(validation\) \| none", everything
    )
    assert run(*command, "--method", "tie").count("TIE") == 2

    study = *command, "--table", "study", "--pool", "pool", "--stand-in", "lake=river"
    table = run(*study, "--boxes", "boxes.txt", "--out", "table.md")
    assert "not run" not in table
    assert "Stand-ins: river for lake; boxes for masks" in table
    assert re.search(r"\*\*oracle:\*\* same class +\| 3 +\| [\d.]+ .*\| 86.3 .*true class", table)
    assert Path("table.md").read_text("utf-8").strip() == table.strip()
    table = run(*study, "--masks", "masks", "--backgrounds", "places")
    assert "not run" not in table
    assert "Stand-ins: river for lake." in table

    Path("sets").mkdir()
    shutil.copytree("birds", "sets/waterbirds")
    assert "parts.debiased" in run("bench", "zero-shot", "--root", "sets", "--model", tiny_model)

    assert "lake=pond" in run(*command, "--pool", "pool", "--stand-in", "lake=pond")
    shutil.move("pool/water", "pool/sea")
    assert "none of the pool's folders" in run(*study)


def test_celeba(run, tiny_model, picture):
    names, rng = [*_LEFT_OUT, *_VISIBLE], np.random.default_rng(0)
    files = [f"{n:06}.jpg" for n in range(120)]
    rows = [" ".join([file, *rng.choice(["-1", "1"], len(names))]) for file in files]
    Path("list_attr_celeba.txt").write_text("\n".join([" ".join(names), *rows]))
    Path("list_eval_partition.txt").write_text(
        "\n".join(f"{f} {n % 3}" for n, f in enumerate(files))
    )
    list(map(picture, files))
    tables = [
        part
        for name in ("study", "attributes", "search", "leaderboard")
        for part in ("--table", name)
    ]
    said = run(
        "bench", "celeba", "--root", ".", "--model", tiny_model, *tables, "--method", "debiased"
    )
    for expected in "a same-gender image", "too small", "max_skew", "gender from prompts":
        assert expected in said


@pytest.mark.parametrize(
    ("command", "folders", "expected"),
    [
        (["pasture"], ["cow", "camel"], "a photo of pasture"),
        (
            ["dogs-cats", "--seeds", 1, "--minority", 0.25],
            ["cat", "dog"],
            "gradient reversal alone",
        ),
        (
            ["planted", "--scenes", "root", "--count", 120],
            ["a", "b", "c"],
            "DebiasedProbe, foreground",
        ),
    ],
)
def test_benches_on_class_folders(command, folders, expected, run, tiny_model, picture):
    for folder, n in product(folders, range(30)):
        picture(f"root/{folder}/{n}.jpg")
    assert expected in run("bench", *command, "--root", "root", "--model", tiny_model)


def test_zero_shot_has_a_row_for_each_mix_of_classes(run, tiny_model, picture):
    for folder, n in product(("cat", "dog", "fox"), range(6)):
        picture(f"sets/animals/{folder}/{n}.jpg")
    said = run("bench", "zero-shot", "--root", "sets", "--model", tiny_model, "--draws", 1)
    assert re.findall(r"animals \(3\) +\| (\w+) .*?\| \+0.0", said) == ["even", "rare", "absent"]


def test_faces(run, tiny_model, picture, monkeypatch):
    monkeypatch.setattr("clipdebias.studies.crossed._METHODS", {"baseline": {"epochs": 1}})
    for age, gender, n in product((20, 35, 60), (0, 1), range(9)):
        picture(f"{age}_{gender}_0_{n}.jpg")
    said = run("bench", "faces", "--root", ".", "--model", tiny_model, "--seeds", 1)
    assert said.count("on 12 test images") == 2


def test_daquar(run, tiny_model, picture):
    rows = ["question,answer,image_id"]
    kinds = "how many chairs", "what colour is it", "what is on it", "what is under it"
    for n, question in enumerate(kinds * 15):
        rows.append(f'{question},"{["2", "red", "cup"][n % 3]}, other",image{n % 5}')
        picture(f"images/image{n % 5}.png")
    Path("data.csv").write_text("\n".join(rows))
    said = run("bench", "daquar", "--root", ".", "--model", tiny_model, "--seeds", 1)
    assert "share 5 of 5 images" in said
    assert "Confounder" in said


def test_easy_vqa_fails_the_baseline_against_a_prior_that_has_no_exceptions(
    run, tiny_model, picture
):
    for split in "train", "test":
        questions = []
        for n in range(8):
            picture(f"{split}/images/{n}.png")
            questions += [["is there a red shape?", ["yes", "no"][n % 2], n]]
            questions += [["what shape is present?", ["circle", "triangle"][n % 2], n]]
        Path(split, "questions.json").write_text(json.dumps(questions))
    options = "--root", ".", "--model", tiny_model, "--kept", 0, "--seeds", 2
    said = run("bench", "easy-vqa", *options)
    assert re.search(r"baseline +\| 100.0 +\| 0.0 ", said)


def test_colored_mnist(run, tmp_path):
    for part, digit, n in product(("train", "test"), range(10), range(4)):
        (folder := tmp_path / part / str(digit)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(255 * np.eye(28, k=2 * digit, dtype=np.uint8)).save(folder / f"{n}.png")
    said = run("bench", "colored-mnist", "--root", tmp_path, "--epochs", 2, "--seeds", 1)
    assert float(re.search(r"greyscale input +\| ([\d.]+)", said)[1]) > 80
    assert re.search(r"by attribute +\| 50.0", said)


def test_demonstrations(run, tmp_path):
    pytest.importorskip("transformers")
    for part in "train", "test":
        (tmp_path / f"{part}.csv").write_text("text,label\nso good,positive\nso bad,negative\n")
    model = "--model", "distilbert/distilgpt2"
    said = run("bench", "demonstrations", "--root", tmp_path, *model, "--steps", 1, "--seeds", 1)
    assert said.count("| latent concept") == 2

    for task in "films", "books":
        shutil.copytree(tmp_path, tmp_path / task, ignore=shutil.ignore_patterns("films", "books"))
    options = "--steps", 1, "--seeds", 1, "--label-first"
    said = run("bench", "demonstrations", "--root", tmp_path, *model, *options)
    assert said.count("| latent concept") == 1
    assert re.search(r"\| books +\| films +\| Gain", said)
