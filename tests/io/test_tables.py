import pytest

from clipdebias.io.tables import read_table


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
    assert table.paths("path") == [str(tmp_path / "a/1.jpg"), str(tmp_path / "007.jpg")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"file,label\n1.jpg,a\n", "no header row with the column"),
        (b"path,Path\n1.jpg,2.jpg\n", "more than one 'path'"),
        (b"path,label\n1.jpg,a\n,b\n", "line 3: the 'path' cell is empty"),
        (b"path,label\n1,2.jpg,a\n", "line 2: more cells than headers"),
        (b'path,label\n1.jpg,"a\n2.jpg,b\n', "quotes"),
        (b"path\ncaf\xe9.jpg\n", "not UTF-8"),
        (b"path\n", "no rows"),
    ],
)
def test_an_ambiguous_table_names_its_cause(content, message, tmp_path):
    (tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(ValueError, match=f"table.csv.*{message}"):
        read_table(tmp_path / "table.csv", ["path"])
