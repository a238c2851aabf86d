"""What the cells of an input mean: labels, splits and the other columns."""

import json
import tracemalloc
from string import ascii_letters

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from clipdebias import BadImageError, embed, load_embeddings, load_labelled
from clipdebias.io import jobs, packed
from clipdebias.io.reading import read_rows
from tests.io.writing import picture, write_files, write_parquet, write_tar


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path / "in", [f"@{number}.png" for number in range(4)])


@pytest.mark.parametrize("form", ["csv", "xlsx", "parquet", "jsonl", "frame"])
def test_every_kind_of_table_gives_the_same_rows(form, folder, tmp_path):
    paths = sorted(map(str, folder.iterdir()))
    frame = pd.DataFrame(
        {
            " Path": [paths[0], paths[1].replace("/", "\\"), None, *paths[2:]],
            "KIND ": ["NA", " na", None, "007", "NA"],
            "Attribute": [-1, 1, None, None, 1],
            "split": [0, 1, None, 2, 0],
            "Site": ["North", "north ", None, None, "North"],
        }
    )
    source = frame if form == "frame" else tmp_path / f"table.{form}"
    if form == "parquet":
        frame.to_parquet(source)
    elif form == "xlsx":
        frame.to_excel(source, index=False, startrow=2)
    elif form == "jsonl":
        frame.to_json(source, orient="records", lines=True)
    elif form == "csv":
        source.write_text("\ufeffMy photos\n" + frame.to_csv(sep=";", index=False), "utf-8")
    data = load_labelled(source, label="kind")
    assert data.paths == paths
    assert data.label.tolist() == ["NA", "NA", "007", "NA"]
    assert data.attribute.tolist() == ["-1", "1", "", "1"]
    assert data.split.tolist() == ["train", "validation", "test", "train"]
    assert list(data.columns) == ["attribute", "Site"]
    assert data.columns["Site"].tolist() == ["North", "North", "", "North"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("@2.png,,train", "line 3: the label is missing"),
        ("gone.png,b,train", "line 3: there is no file .*gone.png"),
        ("@2.png,b,holdout", "line 3: the split is 'holdout'"),
        ("@2.png,b,", "line 3: the split is ''"),
        (",b,train", "line 3: the 'path' cell is empty"),
    ],
)
def test_a_bad_row_is_named(row, message, folder):
    (folder / "bad.csv").write_text(f"path,label,split\n@0.png,a,train\n{row}\n")
    with pytest.raises(ValueError, match=message):
        load_labelled(folder / "bad.csv")


def test_missing_files_are_named_at_once_or_left_to_the_encoder(folder):
    (folder / "metadata.csv").write_text("file,label\nx.png,a\n@0.png,a\ny.png,b\n")
    for source in folder, folder / "metadata.csv":
        with pytest.raises(BadImageError, match=r"(?s)line 2.*x\.png.*line 4.*y\.png"):
            load_labelled(source)
    assert len(read_rows(folder / "metadata.csv", needs_labels=True, skip_bad=True)) == 3
    assert "2 row(s) are left out" in read_rows(folder, needs_labels=True, skip_bad=True).reading


def test_folders_give_labels_and_splits(tmp_path):
    write_files(
        tmp_path, ["Train/cat/deep/0.png", "Train/dog/0.png", "val/Cat/0.png", "test/cat/0.png"]
    )
    data = load_labelled(tmp_path)
    assert data.label.tolist() == ["cat", "dog", "cat", "cat"]
    assert data.split.tolist() == ["train", "train", "test", "validation"]
    write_files(tmp_path, ["test/@0.png"])
    with pytest.raises(ValueError, match=r"test/@0\.png is not in a class's subfolder"):
        load_labelled(tmp_path)


def test_a_set_of_letters_keeps_its_cases():
    assert load_labelled(np.eye(52), label=list(ascii_letters)).label.tolist() == [*ascii_letters]


def test_a_column_that_restates_the_label_is_no_suspect_but_a_confounder_is(folder):
    frame = pd.DataFrame({"path": sorted(folder.iterdir()), "label": ["cat", "dog"] * 2})
    frame = frame.assign(class_id=[7, 9] * 2, copy=frame["label"], cat=[1, 0] * 2, site=[0, 1] * 2)
    assert list(load_labelled(frame).columns) == ["site"]
    assert list(load_labelled(frame.assign(label=[0, 1] * 2)).columns) == ["copy", "cat", "site"]


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ("SITE", {"site": "nnss"}),
        (["day", "site"], {"day": "1212", "site": "nnss"}),
        (["site", "day", "day", "site"], {"attribute": ["site", "day", "day", "site"]}),
        (list("abcd"), {"attribute": "abcd"}),
        ({"x": [1.0, 2, None, np.nan]}, {"x": ["1", "2", "", ""]}),
        ([], {}),
    ],
)
def test_attributes_are_names_or_values(attribute, expected, folder):
    columns = {"label": list("abab"), "site": list("nnss"), "day": [1, 2, 1, 2]}
    rows = load_labelled(
        pd.DataFrame({"path": sorted(folder.iterdir())} | columns), None, attribute
    )
    assert rows.named == list(expected)
    assert [rows.columns[name].tolist() for name in rows.named] == list(
        map(list, expected.values())
    )
    assert {"site", "day"} <= rows.columns.keys()


def test_take_keeps_every_part_in_step(folder):
    rows = load_labelled(folder, list("abab"), list("nnss"), [0, 0, 1, 2], np.eye(4))
    some = rows.take([3, 0])
    assert some.paths == some.images == [rows.paths[3], rows.paths[0]]
    assert [some.label[0], some.attribute[0], some.split[0]] == ["b", "s", "test"]
    assert some.embeddings.argmax(axis=1).tolist() == [3, 0]
    assert rows.take(rows.label == "a").paths == rows.paths[::2]
    assert len(rows.take([])) == 0


@pytest.mark.parametrize("label", [np.array([[1], [0], [2]]), np.eye(3)[[1, 0, 2]], [1.0, 0, 2]])
def test_a_users_own_arrays(label, folder, tmp_path):
    np.savez(tmp_path / "x.npz", embeddings=np.eye(3), label=label, attribute=[1, np.nan, 0])
    np.save(tmp_path / "x.npy", np.eye(3))
    own, bare = load_labelled(tmp_path / "x.npz"), load_labelled(tmp_path / "x.npy", label)
    assert own.label.tolist() == bare.label.tolist() == ["1", "0", "2"]
    assert own.attribute.tolist() == ["1", "", "0"]
    (folder / "@3.png").unlink()
    assert load_labelled(folder, label, embeddings=tmp_path / "x.npy").embeddings.trace() == 3


def test_arrays_that_make_no_sense_get_one_line(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(2))
    with pytest.raises(ValueError, match=r"x\.npy has no labels"):
        load_labelled(tmp_path / "x.npy")
    with pytest.raises(ValueError, match="several values in row 1"):
        load_labelled(np.eye(2), label=[[1, 0], [1, 1]])
    (tmp_path / "x.npy").write_text("rubbish")
    with pytest.raises(ValueError, match=r"x\.npy is damaged"):
        load_labelled(tmp_path / "x.npy")


def test_other_programs_shards_give_image_path_and_the_jsons_labels(tmp_path):
    (tmp_path / "img_emb").mkdir()
    np.save(tmp_path / "img_emb/img_emb_0.npy", np.eye(2))
    paths, records = ["0.tar/a.jpg", "1.tar/b.jpg"], [json.dumps({"label": n}) for n in "xy"]
    columns = {"image_path": paths, "path": ["u", "v"], "json": records}
    write_parquet(tmp_path / "metadata/metadata_0.parquet", columns)
    rows = load_labelled(tmp_path)
    assert (rows.paths, rows.label.tolist()) == (paths, ["x", "y"])


def test_embed_stores_cells_as_they_were_written_and_a_named_label(folder, tiny, tmp_path):
    (folder / "t.csv").write_text("path,label,kind,split\n@0.png,x,Cat,val\n@1.png,x,dog,odd\n")
    written = embed(folder / "t.csv", tmp_path / "out.npz", encoder=tiny)
    assert "the split is 'odd'" in written.reading
    columns = load_embeddings(written.out).columns
    assert (columns["kind"], columns["split"]) == (["Cat", "dog"], ["val", "odd"])
    embed(folder / "t.csv", written.out, encoder=tiny, label="kind", split=[0, 2])
    rows = load_labelled(written.out)
    assert (rows.label.tolist(), rows.split.tolist()) == (["Cat", "dog"], ["train", "test"])


@pytest.mark.parametrize("out", ["out.npz", "shards"])
def test_very_many_tars_are_listed_by_whoever_embeds_them(out, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "_MOST_TARS_LISTED", 4)
    for n in range(5):
        members = {f"{n}.png": picture(n), f"{n}.json": b'{"label": %d}' % (n % 2)}
        write_tar(tmp_path / f"in/{n}.tar", {} if n == 3 else members)
    assert "first 3 of 5" in embed(tmp_path / "in", tmp_path / out, encoder=tiny).reading
    assert load_labelled(tmp_path / out).label.tolist() == ["0", "1", "0", "0"]


@pytest.mark.parametrize("name", ["1000.parquet", "10.parquet", "x.tar", "x.tgz"])
def test_packed_pictures_are_read_in_any_order_in_little_memory(name, tmp_path, monkeypatch):
    monkeypatch.setattr(packed, "_IN_MEMORY", 100_000)
    monkeypatch.setattr(packed, "_KEPT", 300_000)
    contents, file = [b"%05d" % n * 10_000 for n in range(200)], tmp_path / name
    if file.suffix == ".parquet":
        write_parquet(file, {"image": contents}, row_group_size=int(file.stem))
    else:
        write_tar(file, {f"{n}.png": content for n, content in enumerate(contents)})
    read_rows(file)  # so that imports are not counted
    tracemalloc.start()
    try:
        images = read_rows(file).images
        assert all(images[n].content() == contents[n] for n in [*range(199, 0, -7), *range(200)])
        assert tracemalloc.get_traced_memory()[1] < sum(map(len, contents)) / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series])
def test_a_list_of_paths_is_read_in_its_own_order(kind, folder):
    paths = sorted(map(str, folder.iterdir()), reverse=True)
    rows = load_labelled(kind(paths), label=list("abab"))
    assert (list(rows.paths), rows.label.tolist()) == (paths, list("abab"))


def test_pil_images_are_read_from_a_list_or_a_column():
    images = [Image.new("RGB", (8, 8), colour) for colour in ("red", "green", "blue")]
    frame = pd.DataFrame({"photo": images, "class": list("aba"), "site": list("xxy")})
    for rows in load_labelled(images, label=list("aba")), load_labelled(frame):
        assert (list(rows.images), rows.label.tolist()) == (images, list("aba"))
    assert rows.columns["site"].tolist() == list("xxy")
    with pytest.raises(ValueError, match="both 'photo' and 'mask' hold pictures"):
        load_labelled(frame.assign(mask=images))
    assert list(load_labelled(frame.assign(mask=images[::-1]), path="mask").images) == images[::-1]
    with pytest.raises(TypeError, match=r"images\[1\] is a NoneType"):
        load_labelled([images[0], None], label=list("ab"))
