"""Shards, tar files, the cache's upkeep and the stored formats."""

import csv
import io
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from clipdebias import Classifier, Encoder, load_classifier, load_embeddings
from clipdebias._utils.outputs import as_csv
from clipdebias.encoding import upkeep
from clipdebias.encoding.cache import Cache
from clipdebias.io import npz, shards
from clipdebias.io.embedding import embed
from clipdebias.io.stored import StoredEmbeddings
from tests.io.writing import write_tar

FIXTURES = Path(__file__).parents[1] / "formats"
TEXT = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=8)


def test_shards_resume_and_redo_only_what_changed(tiny, photos, tmp_path):
    folder, out = photos[0].parent, tmp_path / "out"
    good = photos[9].read_bytes()
    photos[9].write_text("broken")
    with pytest.raises(ValueError, match=r"09\.jpg"):
        embed(folder, out, shard_size=4, encoder=tiny)
    with pytest.raises(ValueError, match="unfinished"):
        load_embeddings(out)
    assert embed(folder, out, shard_size=4, skip_bad=True, encoder=tiny).count == 11
    assert [gap.row for gap in load_embeddings(out).skipped] == [9]

    written = {file: file.stat().st_ino for file in sorted(out.glob("img_emb/*"))}
    photos[9].write_bytes(good)
    odd = Path(os.fsdecode(os.fsencode(folder) + b"/99 \xff\n.JPG"))
    photos[11].rename(odd)
    again = embed(folder, out, shard_size=4, encoder=tiny)
    assert (again.count, again.skipped) == (12, [])
    assert [file.stat().st_ino == was for file, was in written.items()] == [True, True, False]
    stored = load_embeddings(out)
    assert stored.paths == list(map(str, [*photos[:11], odd]))
    np.testing.assert_allclose(stored.embeddings, tiny.images(folder), atol=1e-5)

    embed(folder, out, shard_size=20, encoder=tiny)
    assert len(list(out.glob("*/*"))) == 2
    with pytest.raises(FileExistsError, match="neither empty"):
        embed(folder, folder, encoder=tiny)
    with pytest.raises(ValueError, match="another encoder or precision"):
        embed(folder, out, encoder=Encoder(tiny.model, precision="fast"))


def test_webdataset_samples_keep_their_keys_and_labels(tiny, photos, tmp_path):
    (tars := tmp_path / "tars").mkdir()
    for shard in range(2):
        members = {}
        for row in range(6 * shard, 6 * shard + 6):
            members |= {
                f"../a/{row}.cls": b"%d" % (row % 2),
                f"../a/{row}.jpg": photos[row].read_bytes(),
            }
        write_tar(tars / f"{shard}.tar", members | {"lone.txt": b"no image"} if shard else members)
    with pytest.raises(ValueError, match=r"1\.tar/lone"):
        embed(tars, tmp_path / "out", encoder=tiny)
    embed(tars, tmp_path / "out", skip_bad=True, encoder=tiny)
    stored = load_embeddings(tmp_path / "out")
    np.testing.assert_allclose(stored.embeddings, tiny.images(photos), atol=1e-5)
    assert stored.columns["label"] == ["0", "1"] * 6
    assert stored.columns["key"][7] == "../a/7"
    assert [gap.row for gap in stored.skipped] == [12]

    whole = (tars / "0.tar").read_bytes()
    for length in 1024, 3000:  # between two members, and within one
        (tars / "0.tar").write_bytes(whole[:length])
        with pytest.raises(ValueError, match="not a whole tar file"):
            embed(tars / "0.tar", tmp_path / "x.npz", skip_bad=True, encoder=tiny)


def test_clip_retrievals_output_is_read_in_numeric_order(run, tmp_path):
    (tmp_path / "img_emb").mkdir()
    (tmp_path / "metadata").mkdir()
    for number in range(12):
        rows = np.random.default_rng(number).normal(size=(5, 4)).astype(np.float16)
        rows[:, 0] = number
        np.save(tmp_path / f"img_emb/img_emb_{number}.npy", rows)
        table = {
            "image_path": [f"{number}-{n}" for n in range(5)],
            "kind": number % 2,
            "site": [0, 1, 0, 1, 1],
        }
        pd.DataFrame(table).to_parquet(tmp_path / f"metadata/metadata_{number}.parquet")
    stored = load_embeddings(tmp_path)
    assert stored.embeddings[::5, 0].tolist() == list(range(12))
    assert stored.paths[-1] == "11-4"
    out = tmp_path / "audit"
    assert "Report" in run(
        "audit", tmp_path, "--label", "kind", "--attribute", "site", "--out", out
    )
    assert "Wrote 60" in run("predict", out, tmp_path, "--out", tmp_path / "p.csv")
    (tmp_path / "metadata/metadata_3.parquet").unlink()
    with pytest.raises(ValueError, match="shard 3"):
        load_embeddings(tmp_path)


def test_pruning_takes_the_least_recently_used_first(run, tmp_path, monkeypatch):
    monkeypatch.setenv("CLIPDEBIAS_CACHE", str(tmp_path))
    cache, keys, now = Cache(tmp_path), [b"%d" % n for n in range(500)], time.time()
    for space, days in (b"ancient", 90), (b"old", 9), (b"new", 0):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda days=days: now - days * 86_400)
            cache.note_use(space, space.decode(), "image")
        cache.put(space, [(key, np.ones(512)) for key in keys])
    assert "ancient: image" in run("cache")
    assert "Deleted 500" in run("cache", "--unused-days", 30)
    limit = 0.8 * upkeep.file_size(cache)
    run("cache", "--max-mb", limit / 1e6)
    assert upkeep.file_size(cache) <= limit
    assert len(list(cache.get(b"new", keys))) == 500
    assert 200 < len(list(cache.get(b"old", keys))) < 400

    cache.file.write_bytes(b"rubbish" * 1000)
    assert "--clear" in run("cache")
    assert ": 0.0 MB" in run("cache", "--clear")


@given(st.lists(st.tuples(TEXT, TEXT), max_size=5), st.data())
def test_stored_embeddings_come_back_as_they_went(tmp_path_factory, rows, data):
    folder = tmp_path_factory.mktemp("stored")
    X = data.draw(arrays(np.float32, (len(rows), 3)))
    paths, cells = [row[0] for row in rows], [row[1] for row in rows]
    stored = StoredEmbeddings(X, {"path": paths, "label": cells, "site": cells}, {"model": "m"})
    with open(folder / "x.npz", "wb") as file:
        npz.write_npz(stored, file)
    with shards.filling(folder / "shards", 1, stored.encoder, None, []):
        shards.write_shard(folder / "shards", 0, stored, "")
    for back in map(load_embeddings, (folder / "x.npz", folder / "shards")):
        np.testing.assert_array_equal(back.embeddings, X)
        assert (back.columns, back.encoder) == (stored.columns, stored.encoder)


@given(st.lists(TEXT, min_size=2, max_size=4, unique=True), st.integers(0, 99))
def test_a_saved_classifier_predicts_the_same(tmp_path_factory, names, seed):
    rng, file = np.random.default_rng(seed), tmp_path_factory.mktemp("saved") / "c.npz"
    weights, X = rng.normal(size=(len(names), 4)), rng.normal(size=(5, 3))
    saved = Classifier(
        np.array(names), weights[:, :3], weights[:, 3], None, normalize=seed % 2 == 0
    )
    saved.save(file)
    back = load_classifier(file)
    assert back.classes.tolist() == names
    np.testing.assert_array_equal(
        *(c.proba_from_embeddings(X, encoder=None) for c in (saved, back))
    )


@given(st.text('=+-@ \t;,"\n1.ea', max_size=6))
def test_no_csv_cell_runs_and_none_is_lost(text):
    _, (cell, _) = csv.reader(io.StringIO(as_csv({"a": [text], "b": [0]}).decode(), newline=""))
    assert cell.removeprefix("'") == text
    if cell.lstrip().startswith(tuple("=+-@")):
        assert np.isfinite(float(cell))


def test_every_stored_format_still_opens(tmp_path):
    """Never rewrite these files: a new version of a format gets a new one beside them."""
    vectors = [[0.5, -0.25], [1, 0]]
    for name in "embeddings-1.npz", "shards-1":
        stored = load_embeddings(FIXTURES / name)
        assert stored.embeddings.tolist() == vectors
        assert stored.columns == {"path": ["a.jpg", "é.png"], "label": ["007", "NA"]}
        assert [(gap.row, gap.path) for gap in stored.skipped] == [(1, "bad.jpg")]
        assert stored.encoder["model"] == "ViT-B-32"
    columns = load_embeddings(FIXTURES / "embeddings-1-with-columns.npz").columns
    assert columns == stored.columns | {"site": ["nörd", ""]}
    classifier = load_classifier(FIXTURES / "classifier-1.npz")
    probabilities = classifier.proba_from_embeddings(vectors, encoder=stored.encoder)
    assert classifier.classes[probabilities.argmax(axis=1)].tolist() == ["007", "NA"]
    assert probabilities[1, 1] == pytest.approx(1 / (1 + np.exp(-1)))

    # The entry is found only if the key of a real encoder's prompt is still made the same way.
    shutil.copy(FIXTURES / "cache-1.sqlite", tmp_path / "embeddings.sqlite")
    assert Encoder("ViT-B-32", "openai", cache=tmp_path).texts("a fixture")[0, :3].tolist() == [
        0,
        1,
        2,
    ]


def test_a_newer_or_pickled_file_is_refused(tmp_path):
    np.savez(tmp_path / "new.npz", embeddings=np.eye(2), format_version=99)
    with pytest.raises(ValueError, match="newer clipdebias"):
        load_embeddings(tmp_path / "new.npz")
    np.savez(tmp_path / "classifier.npz", classes=np.array([{}]))
    with pytest.raises(ValueError, match="plain arrays"):
        load_classifier(tmp_path)
