import gzip

import numpy as np
import pandas as pd
import pytest

from clipdebias.datasets.celeba import load_celeba
from clipdebias.datasets.daquar import changing_priors
from clipdebias.datasets.mnist import load_mnist


def test_changing_priors_holds_out_whole_groups_of_known_answers():
    rng = np.random.default_rng(0)
    kinds, answers = pd.Series(rng.integers(5, size=900)), pd.Series(rng.integers(12, size=900))
    test = changing_priors(kinds, answers)
    groups = kinds * 100 + answers
    assert not set(groups[test]) & set(groups[~test])
    assert set(answers[test]) <= set(answers[~test])
    assert 0.25 < test.mean() < 0.4


@pytest.mark.parametrize("kaggle", [False, True])
def test_celeba_is_read_in_both_layouts(kaggle, crops, tmp_path):
    rows = ["000001.jpg -1  1", "000002.jpg  1 -1", "000003.jpg  1  1"]
    lists = {
        "list_attr_celeba.txt": ["3", "Blond_Hair Male ", *rows],
        "list_eval_partition.txt": [f"00000{n + 1}.jpg {n}" for n in range(3)],
    }
    if kaggle:
        headers = "image_id Blond_Hair Male", "image_id partition"
        lists = {
            name.replace("txt", "csv"): [",".join(line.split()) for line in [header, *lines[-3:]]]
            for header, (name, lines) in zip(headers, lists.items(), strict=True)
        }
    for name, lines in lists.items():
        (tmp_path / name).write_text("\n".join(lines))
    for name in "000001.jpg", "7_000003.jpg":
        crops[0].save(tmp_path / name)
    faces = load_celeba(tmp_path)
    assert [*faces.hair, *faces.gender, *faces.split] == [
        "dark",
        "blond",
        "male",
        "male",
        "train",
        "test",
    ]


def test_mnist_is_read_from_its_official_files(tmp_path):
    labels = np.arange(6, dtype=np.uint8)
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(bytes(8) + labels.tobytes())
    pixels = bytes(16) + labels.repeat(784).tobytes()
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(pixels))
    images, digits = load_mnist(tmp_path, "test", limit=4)
    assert images[:, 27, 27].tolist() == digits.tolist()
    assert len(set(digits)) == 4
