import pytest

from clipdebias.io.reading import read_rows
from clipdebias.io.tables import read_table, read_whole_table


@pytest.mark.parametrize(
    "text",
    [
        "path,label\na/1.jpg,NA\n007.jpg,007\n",
        "\ufeff Path ;LABEL\r\na\\1.jpg; NA\r\n;\r\n007.jpg;007",
        'My photos, 2024\n\nnote\tlabel\tpath\n"x\ty"\tNA\t"a/1.jpg"\n\t007\t007.jpg\t\n',
    ],
)
def test_tables_as_people_save_them(text, tmp_path):
    (tmp_path / "table.csv").write_bytes(text.encode())
    table = read_table(tmp_path / "table.csv", ["path", "label"])
    assert table.columns["label"] == ["NA", "007"]
    paths = read_rows(tmp_path / "table.csv", skip_bad=True).paths
    assert paths == [str(tmp_path / "a/1.jpg"), str(tmp_path / "007.jpg")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_every_encoding_that_excel_saves(encoding, tmp_path):
    text = "sep=;\r\npath;label\r\ncafé.jpg;Bär €5\r\n"
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    columns = read_table(tmp_path / "table.csv", ["path", "label"]).columns
    assert columns == {"path": ["café.jpg"], "label": ["Bär €5"]}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "Fotos, Stand 2024, v2\nBild;Art\n1.jpg;a\n2.jpg;b\n"),
        ("t.csv", "1.jpg,a\n2.jpg,b\n"),
        ("t.txt", "1.jpg a\n2.jpg  b\n"),
        ("t.jsonl", '{"f": "1.jpg", "k": "a", "v": [1, 2]}\n\n{"k": "b", "f": "2.jpg"}'),
        ("t.json", '[\n{"f": "1.jpg", "k": "a"},\n{"f": "2.jpg", "k": "b"}]'),
    ],
)
def test_a_table_needs_no_usual_header(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    columns = read_whole_table(tmp_path / name).columns
    assert list(columns.values()) == [["1.jpg", "2.jpg"], ["a", "b"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"file,label\n1.jpg,a\n", "no header row with the column"),
        (b"path,Path\n1.jpg,2.jpg\n", "more than one 'path'"),
        (b"path,label\n1.jpg,a\n,b\n", "line 3: the 'path' cell is empty"),
        (b"path,label\n1,2.jpg,a\n", "line 2: more cells than headers"),
        (b'path,label\n1.jpg,"a\n2.jpg,b\n', "quotes"),
        (b"PK\3\4\0\0", "unpack it first"),
        (b"path\n", "no rows"),
    ],
)
def test_an_ambiguous_table_names_its_cause(content, message, tmp_path):
    (tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(ValueError, match=f"table.csv.*{message}"):
        read_table(tmp_path / "table.csv", ["path"])
