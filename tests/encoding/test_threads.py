"""Threads that share one encoder."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

from clipdebias import Encoder
from clipdebias.encoding import image_runner, replay
from clipdebias.encoding.lanes import lanes


@pytest.fixture
def launches(monkeypatch):
    """Stand in for a CUDA graph, with its fixed buffers; list the size of each one launched."""
    sizes = []

    def record(forward, pixels, device):
        buffer = pixels.clone()
        output = forward(buffer)

        def launch():
            sizes.append(len(buffer))
            time.sleep(0.005)  # time for another thread to write the input
            output.copy_(forward(buffer))

        return replay.Graph(buffer, output, launch)

    monkeypatch.setattr(replay, "record", record)
    return sizes


def test_threads_that_share_a_graph_get_and_cache_their_own_vectors(
    tiny_model, tiny, launches, tmp_path
):
    noise = np.random.default_rng(0).integers(256, size=(3, 120, 2, 2, 3), dtype=np.uint8)
    shares = [[Image.fromarray(pixels) for pixels in share] for share in noise]
    clip = Encoder(tiny_model, precision="exact", device="cpu", cache=tmp_path, batch_size=16)
    runner = clip._runners.image(clip._shelf("calibration"))
    tower, runner.has_lanes = runner.towers[0], False  # as on a GPU
    tower._replay = replay.Replay(lambda pixels: tower._forward(pixels, None), tower.device)
    with ThreadPoolExecutor(len(shares)) as pool:
        results = list(pool.map(clip.images, shares))
    assert len(launches) == 3 * 7 - 3  # all the full batches, but those before it was recorded
    for share, vectors in zip(shares, results, strict=True):
        np.testing.assert_allclose(vectors, tiny.images(share), atol=1e-5)
        np.testing.assert_array_equal(clip.images(share), vectors)


def test_a_graph_outlives_shorter_batches_and_is_recorded_anew_for_longer_ones(launches):
    run = replay.Replay(lambda rows: rows * 2, torch.device("cpu"))
    batches = [torch.rand(size) for size in [20] * 4 + [16, 3] + [30] * 5]
    results = [run(batch) for batch in batches]
    assert launches == [20, 20, 30]
    for index in 3, 4, 10:
        torch.testing.assert_close(results[index], batches[index] * 2)
    assert sum(result is not None for result in results) == 3


def test_threads_load_the_model_once(tiny_model, crops, monkeypatch):
    towers, make = [], image_runner.DeviceTower

    def slowly(*arguments):
        time.sleep(0.05)
        towers.append(make(*arguments))
        return towers[-1]

    monkeypatch.setattr(image_runner, "DeviceTower", slowly)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(Encoder(tiny_model, cache=False).images, crops[:3]))
    assert len(towers) == 1


def test_lanes_keep_the_order_and_leave_torchs_threads_as_they_were(tiny_model, tiny, photos):
    expected, before = tiny.images(photos), torch.get_num_threads()
    clip = Encoder(tiny_model, cache=False, precision="exact", device="cpu", batch_size=2)
    torch.set_num_threads(3)
    try:
        result = clip.try_images([*photos[:5], "absent.jpg", *photos[5:]])
        with lanes(3) as pool, ThreadPoolExecutor(1) as other:
            counts = [its.submit(torch.get_num_threads).result() for its in (pool, other)]
        assert (*counts, torch.get_num_threads()) == (1, 3, 3)
    finally:
        torch.set_num_threads(before)
    assert list(result.missing) == [5]
    np.testing.assert_allclose(result.embeddings[result.found], expected, atol=1e-5)
