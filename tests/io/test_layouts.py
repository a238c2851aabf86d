"""Every layout gives the same rows, to `load_labelled`, `embed` and `predict` alike."""

import json
from collections import namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from clipdebias import Classifier, embed, load_labelled
from clipdebias.auditing.predict import predict_to_file
from clipdebias.encoding.sources import Encoded
from tests.io.writing import picture, write_files, write_parquet, write_tar

Row = namedtuple("Row", "n label split")
ROWS = [Row(n, ("cat", "sea_lion")[n % 2], "train" if n < 6 else "test") for n in range(10)]
TRAIN, TEST = ROWS[:6], ROWS[6:]
UNLABELLED = TRAIN + [row._replace(label="") for row in TEST]
UNSPLIT = [row._replace(split="train") for row in ROWS]


def place(root, pattern, rows=ROWS):
    names = [pattern.format(**row._asdict()) for row in rows]
    write_files(root, {name: picture(row.n) for name, row in zip(names, rows, strict=True)})
    return names


def table(file, header, pattern, rows=ROWS, encoding="utf-8"):
    lines = [pattern.format(**r._asdict(), cat=1 - r.n % 2, lion=r.n % 2) for r in rows]
    write_files(file.parent, {file.name: "\n".join([*header, *lines]).encode(encoding)})
    return file


def kaggle(root):
    place(root, "train_images/{n:03}.png", TRAIN)
    place(root, "test_images/{n:03}.png", TEST)
    table(root / "train.csv", ["id_code,animal"], "{n},{label}", TRAIN)
    table(root / "test.csv", ["id_code"], "{n}", TEST)
    table(root / "sample_submission.csv", ["id_code,animal"], "{n},cat", TEST)
    return root, UNLABELLED


def kaggle_with_one_name_in_both_splits(root):
    for rows in TRAIN, TEST:
        write_files(root, {f"{r.split}/{k}.png": picture(r.n) for k, r in enumerate(rows)})
    return table(root / "labels.csv", ["id,target"], "{n},{label}", TRAIN), TRAIN


def kaggle_in_several_folders(root):
    for part in range(2):
        place(root, f"images_{part}/{{n}}.png", ROWS[5 * part : 5 * part + 5])
    table(root / "entries.csv", ["Image Index,Finding"], "{n}.png,{label}")
    return root, UNSPLIT


def table_beside_the_images_folder(root):
    place(root, "images/p{n}.png")
    return table(root / "lists/all.tsv", ["Image\tClass\tSet"], "p{n}\t{label}\t{split}"), ROWS


def table_below_its_paths(root):
    place(root, "scans/{n}.png")
    header = ["scan,species,site"]
    return table(root / "lists/all.csv", header, "scans/{n}.png,{label},{lion}"), UNSPLIT


def table_from_another_machine(root):
    place(root, "{split}/{label}/{n}.png")
    return table(root / "t.csv", ["where"], "C:\\data\\{split}\\{label}\\{n}.PNG"), ROWS


def unusual_column_names(root):
    place(root, "Übung/{n}.png")
    rows = "Übung\\{n}.png;{label};{split};/o/ocean/{n}.png"
    return table(root / "t.csv", ["Datei;y;split;scene"], rows, encoding="cp1252"), ROWS


def hugging_face_folders(root):
    for rows in TRAIN, TEST:
        place(root, "{split}/{n}.png", rows)
        line = '{{"file_name": "{n}.png", "label": "{label}"}}'
        table(root / rows[0].split / "metadata.jsonl", [], line, rows)
    return root, ROWS


def metadata_over_other_folders(root):
    place(root, "00{n}.species/{n}.png")
    header = ["img_id,img_filename,y,split"]
    table(root / "metadata.csv", header, "{n},00{n}.species/{n}.png,{label},{split}")
    return root, ROWS


def captions_over_class_folders(root):
    place(root, "{label}/{n}.png")
    table(root / "metadata.csv", ["file_name,text"], "{label}/{n}.png,number {n}")
    return root, UNSPLIT


def roboflow(root):
    for rows in TRAIN, TEST:
        place(root, "{split}/{n}_png.rf.0a.png", rows)
        line = "{n}_png.rf.0a.png, {cat}, {lion}"
        table(root / rows[0].split / "_classes.csv", ["filename, cat, sea_lion"], line, rows)
    return root, ROWS


def dummy_columns(root):
    place(root, "{n}.png")
    header = ["image,label_cat,label_sea_lion,blurred"]
    return table(root / "t.csv", header, "{n},{cat}.0,{lion}.0,1"), UNSPLIT


def hugging_face_parquet(root):
    for rows in TRAIN, TEST:
        images = [{"bytes": picture(row.n), "path": None} for row in rows]
        labels = [row.n % 2 if rows is TRAIN else -1 for row in rows]
        file = root / f"data/{rows[0].split}-00000-of-00001-9f3a.parquet"
        write_parquet(file, {"img": images, "label": labels}, ["cat", "sea_lion"], row_group_size=4)
    return root, UNLABELLED


def parquet_of_bare_bytes(root):
    columns = {"jpg": [picture(row.n) for row in ROWS], "category": [row.label for row in ROWS]}
    write_parquet(root / "t.parquet", columns | {"is_test": [row in TEST for row in ROWS]})
    return root / "t.parquet", ROWS


def webdataset_with_json(root):
    for number, rows in enumerate([ROWS[::2], [], ROWS[1::2]]):
        members = {"__meta__": b"{}", "__meta__/index.json": b"{}"}
        for row in rows:
            record = json.dumps({"meta": {"class": row.label}, "split": row.split}).encode()
            members |= {f"{row.n}.json": record, f"{row.n}.png": picture(row.n)}
        write_tar(root / f"{number:05}.tar", members)
    (root / "00003.tar").touch()
    return root, ROWS


def webdataset_with_cls(root):
    for rows in TRAIN, TEST:
        members = {}
        for row in rows:
            members |= {f"{row.n}.png": picture(row.n), f"{row.n}.cls": f"{row.label}\n".encode()}
        write_tar(root / f"pets-{rows[0].split}-000.tar.gz", members)
    return root, ROWS


def tar_of_a_folder(root):
    write_tar(root / "x.tgz", {f"./x/{r.split}/{r.label}.{r.n}.png": picture(r.n) for r in ROWS})
    return root / "x.tgz", ROWS


def found(rows):
    """The rows, each told by its picture's bytes."""
    numbers = {picture(row.n): row.n for row in ROWS}
    contents = [
        image.content() if isinstance(image, Encoded) else Path(image).read_bytes()
        for image in rows.images
    ]
    splits = ["train"] * len(rows) if rows.split is None else rows.split.tolist()
    return sorted(map(Row, map(numbers.get, contents), rows.label.tolist(), splits, strict=False))


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        ("training_set/{label}/{n}", "test_set/{label}/{n}", ROWS),
        ("seg_train/seg_train/{label}/{n}", "seg_test/seg_test/{label}/{n}", ROWS),
        ("archive/x/TRAIN/{label}/{n}", "archive/x/TEST/TEST/{label}/{n}", ROWS),
        ("Train Images/{label}/images/{n}", "testData/images/{label}/{n}", ROWS),
        ("trainset/{label}/{n}", "testset2/{label}/deep/{n}", ROWS),
        ("{label}/train/{n}", "{label}/test/{n}", ROWS),
        ("train_{label}/{n}", "test_{label}/{n}", ROWS),
        ("train/{label}/{n}", "test/{label}_{n}", ROWS),
        ("train/{label}/{n}", "test/{n}", UNLABELLED),
        ("train/{label}/{n}", "test/unknown/{n}", UNLABELLED),
        ("seg_train/{label}/{n}", "seg_pred/seg_pred/{n}", UNLABELLED),
        ("train/train/{label}.{n}", "test1/test1/{n}", UNLABELLED),
        ("train/{label}_p{n}", "test/{label}_p{n}", ROWS),
        ("train_{label}_{n}", "test_{label}_{n}", ROWS),
        ("unzipped/unzipped/{label}/{n}", None, UNSPLIT),
        ("{label[0]}/{label}/{n}", None, UNSPLIT),
        ("images/{label}{n}", None, UNSPLIT),
        ("{label} ({n})", None, UNSPLIT),
        ("{label}-{n}f3a", None, UNSPLIT),
        ("img_00{n}_{label}", None, UNSPLIT),
        ("p{n}_{label}_01", None, UNSPLIT),
        ("IMG_{label}_00{n}", None, UNSPLIT),
    ],
)
@pytest.mark.filterwarnings("error")
def test_folders_and_file_names(train, test, expected, tmp_path):
    place(tmp_path, f"{train}.png", TRAIN)
    place(tmp_path, f"{test or train}.png", TEST)
    assert found(load_labelled(tmp_path)) == expected


@pytest.mark.parametrize(
    "write",
    [
        kaggle,
        kaggle_with_one_name_in_both_splits,
        kaggle_in_several_folders,
        table_beside_the_images_folder,
        table_below_its_paths,
        table_from_another_machine,
        unusual_column_names,
        hugging_face_folders,
        metadata_over_other_folders,
        captions_over_class_folders,
        roboflow,
        dummy_columns,
        hugging_face_parquet,
        parquet_of_bare_bytes,
        webdataset_with_json,
        webdataset_with_cls,
        tar_of_a_folder,
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_tables_and_packed_pictures(write, tiny, tmp_path):
    source, expected = write(tmp_path / "in")
    rows = load_labelled(source)
    assert found(rows) == expected

    vectors = tiny.images(rows.images)
    for out in tmp_path / "out.npz", tmp_path / "shards":
        assert embed(source, out, encoder=tiny, shard_size=4).reading == rows.reading
        for stored in load_labelled(out), load_labelled(source, embeddings=out):
            assert stored.paths == rows.paths
            np.testing.assert_equal(
                [stored.label, stored.split, stored.columns], [rows.label, rows.split, rows.columns]
            )
            np.testing.assert_allclose(stored.embeddings, vectors, atol=1e-5)

    weights = 100 * (vectors[:2] - vectors.mean(axis=0))
    classifier = Classifier(np.array(["a", "b"]), weights, np.zeros(2), tiny.description())
    predict_to_file(classifier, source, tmp_path / "p.csv")
    predicted = pd.read_csv(tmp_path / "p.csv")
    assert predicted["path"].tolist() == rows.paths
    right = classifier.proba_from_embeddings(vectors, encoder=tiny).max(axis=1)
    np.testing.assert_allclose(predicted["probability"], right, atol=1e-3)


@pytest.mark.parametrize(
    "names",
    [
        ["bus", "car", "train"],
        ["bullet_train", "test_tube"],
        ["bullet_train", "freight_train"],
        ["invalid", "valid"],
        ["images", "photos"],
        ["A", "B", "a"],
        ["0", "1", "2"],
    ],
)
def test_classes_that_look_like_something_else(names, tiny, tmp_path):
    source = write_files(tmp_path / "in", [f"{name}/1.png" for name in names])
    embed(source, tmp_path / "out.npz", encoder=tiny)
    for rows in load_labelled(source), load_labelled(tmp_path / "out.npz"):
        assert (rows.label.tolist(), rows.split) == (names, None)


def test_a_lone_test_folder_is_a_class_with_a_warning(tmp_path):
    write_files(tmp_path, ["cat/1.png", "dog/1.png", "test/1.png"])
    with pytest.warns(UserWarning, match="the folder test was taken for a class"):
        assert load_labelled(tmp_path).label.tolist() == ["cat", "dog", "test"]


def test_a_one_hot_class_may_have_a_labels_name(tmp_path):
    text = "filename,X,Y,Z\n1.png,0,1e0,0\n2.png,0,0,1"
    write_files(tmp_path, {"1.png": None, "2.png": None, "_classes.csv": text})
    assert load_labelled(tmp_path).label.tolist() == ["Y", "Z"]


def test_a_compound_among_many_classes_is_one_label(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["baseball", "baseball bat", "bat", "bear", "bee", "1", "0"]
    frame = pd.DataFrame({"path": list("abcdefgh"), "label": [*names, "1,0"]})
    assert load_labelled(frame, embeddings=np.eye(8)).label.tolist() == [*names, "1"]


def test_a_picture_beside_the_splits_is_left_out_aloud_but_embedded(tiny, tmp_path):
    place(tmp_path / "in", "{split}/{label}_{n}.png")
    write_files(tmp_path / "in", {"assets/logo.png": picture(99)})
    assert embed(tmp_path / "in", tmp_path / "out.npz", encoder=tiny).count == 11
    for source in "in", "out.npz":
        with pytest.warns(UserWarning, match=r"1 picture\(s\) are left out.*logo\.png"):
            rows = load_labelled(tmp_path / source)
        assert "2 classes: cat 5, sea_lion 5. Splits: train 6, test 4." in rows.reading


def test_crossed_folders_offer_either_level_as_the_class(tmp_path):
    write_files(tmp_path, [f"{s}/{c}/1.png" for s in ("photo", "sketch") for c in ("cat", "dog")])
    with pytest.warns(UserWarning, match="--label subfolder"):
        top = load_labelled(tmp_path)
    lower = load_labelled(tmp_path, label="subfolder")
    assert top.label.tolist() == lower.columns["folder"].tolist() == ["photo"] * 2 + ["sketch"] * 2
    assert top.columns["subfolder"].tolist() == lower.label.tolist() == ["cat", "dog"] * 2


def test_parts_of_names_are_columns(tmp_path):
    write_files(tmp_path, [f"{age}_{age % 2}_2017{age}.png" for age in range(20, 24)])
    with pytest.raises(ValueError, match=r"no labels.*--label name1 takes '20'"):
        load_labelled(tmp_path)
    rows = load_labelled(tmp_path, label="name2", attribute="name1")
    assert rows.label.tolist() == ["0", "1", "0", "1"]
    assert rows.attribute.tolist() == ["20", "21", "22", "23"]


def test_a_cameras_names_and_a_tars_number_are_no_classes(tiny, tmp_path):
    write_files(tmp_path / "in", [f"{kind}_000{n}.png" for kind in ("IMG", "DSC") for n in (1, 2)])
    for n in range(2):
        write_tar(tmp_path / f"tars/shard-{n}.tar", {f"{n}{k}.png": picture(k) for k in range(2)})
    embed(tmp_path / "tars", tmp_path / "out", encoder=tiny)
    for source in "in", "tars", "out":
        with pytest.raises(ValueError, match="has no labels"):
            load_labelled(tmp_path / source)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "image,mask,label\n1.png,2.png,a", "'image' and 'mask'; choose one with --path"),
        ("t.csv", "file,class,target\n1.png,a,x\n2.png,a,y", "'class' and 'target'; choose one"),
        ("t.csv", "file,site\nx/3.png,n\nx/4.png,s\ny/3.png,n", "--label site or --label folder"),
        ("t.csv", "id,label\n3,a", r"line 2: '3' could be .*x/3\.png or .*y/3\.png"),
        ("t.csv", "file,site,day\n1.png,n,mo\n2.png,s,tu", "--label; it has site, day"),
        ("t.csv", "who,label\nme,a", "no column that names pictures"),
        ("t.csv", "file,label\n1.png,a\n2.png,a|b", r"line 3: 'a\|b' is several labels"),
        ("t.csv", "file,label\n1.png,a\n2.png,b\nx/3.png,a b", "line 4: 'a b' is several labels"),
        ("t.csv", "file,label\n1.png,a\n1.png,b", "line 3: .* has several labels, 'a' and 'b'"),
        ("t.csv", "file,a,b\n1.png,1,0\n2.png,1,1", r"line 3: it has several labels \(a, b\)"),
        ("t.csv", "file,a,b\n1.png,1,0\n2.png,0,x\n1.png,1,0\n2.png,0,1", "'b' is 'x'"),
        ("t.jsonl", '{"file": "1.png", "labels": ["a", "b"]}', "line 1: .* is several labels"),
        ("t.jsonl", '{"file": "1.png", "objects": {"bbox": []}}', "has boxes"),
        ("t.jsonl", '{"file": "1.png"}\n{"file": 2.png}', "line 2: it is not JSON"),
        ("t.csv", "file,class,xmin\n1.png,a,3\n1.png,a,9", "line 3: .* has several boxes"),
        ("t.json", '{"images": [], "annotations": []}', "COCO's boxes"),
    ],
)
def test_an_ambiguous_table_gets_a_message(name, text, message, tmp_path):
    write_files(tmp_path, ["1.png", "2.png", "x/3.png", "x/4.png", "y/3.png"])
    with pytest.raises(ValueError, match=message):
        load_labelled(write_files(tmp_path, {name: text}) / name)


@pytest.mark.parametrize(
    "files",
    [
        {"_annotations.csv": "filename,class,xmin\n1.png,a,3\n1.png,b,9"},
        {"_annotations.coco.json": "{}"},
        {"labels/1.txt": "0 .5 .5 .1 .1"},
        {"1.xml": "<annotation/>"},
    ],
)
def test_boxes_get_a_message_and_do_not_stop_embed(files, tiny, tmp_path):
    source = write_files(tmp_path / "in", {"1.png": None, "2.png": None} | files)
    with pytest.raises(ValueError, match="has boxes"):
        load_labelled(source)
    written = embed(source, tmp_path / "out.npz", encoder=tiny)
    assert written.count == 2
    assert "has boxes" in written.reading


def test_the_plain_names_settle_a_disagreement_aloud(tmp_path):
    text = "path,thumb,label,class\n1.png,2.png,a,x\n2.png,1.png,a,y"
    source = write_files(tmp_path, {"1.png": None, "2.png": None, "t.csv": text}) / "t.csv"
    with pytest.warns(UserWarning, match="was read") as said:
        rows = load_labelled(source)
    assert len(said) == 2
    assert "both 'path' and 'thumb'" in rows.reading
    assert "'label' and 'class'" in rows.reading
    other = load_labelled(source, path="Thumb", label="CLASS")
    assert (other.paths, other.label.tolist()) == (rows.paths[::-1], ["x", "y"])
