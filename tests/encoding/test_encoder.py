import doctest
import os
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from PIL import Image

from clipdebias import BadImageError, Encoder, zero_shot
from clipdebias.encoding import hardware
from clipdebias.encoding.sources import list_images


def test_real_clip_tells_a_temple_from_a_flower(clip, crops):
    prompts = clip.texts(["a photo of a chinese landscape", "a photo of a flower"])
    assert zero_shot(clip.images(crops[:6]), prompts).tolist() == [0, 1] * 3


@pytest.mark.parametrize(
    "name", [name for name in dir(Encoder) if name[0] != "_" and callable(getattr(Encoder, name))]
)
def test_each_method_has_an_example_that_runs(name):
    example = doctest.DocTestParser().get_doctest(getattr(Encoder, name).__doc__, {}, name, None, 0)
    failed, tried = doctest.DocTestRunner(verbose=False).run(example)
    assert tried
    assert not failed


def test_every_kind_of_input_gives_rows_in_order(tiny, photos):
    vectors = tiny.images(photos)
    assert vectors.shape == (12, 24)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)
    opened = Image.open(photos[0])
    for images, rows in [
        (photos[0].parent, slice(None)),
        (map(str, photos[::-1]), slice(None, None, -1)),
        (np.array(list(map(str, photos))), slice(None)),
        ([opened, photos[3], opened], [0, 3, 0]),
        (photos[5], [5]),
        ([], []),
    ]:
        np.testing.assert_allclose(tiny.images(images), vectors[rows], atol=1e-5)


def test_several_devices_share_the_batches(tiny_model, tiny, photos):
    two = Encoder(tiny_model, device=["cpu", "cpu"], batch_size=5, precision="exact", cache=False)
    np.testing.assert_allclose(two.images(photos), tiny.images(photos), atol=1e-5)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        RuntimeError("MPS backend out of memory (MPS allocated: 9.06 GB, max allowed: 9.07 GB)"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_out_of_memory_halves_the_batch(tiny_model, tiny, photos, error):
    clip = Encoder(tiny_model, precision="exact", cache=False, device="cpu")
    device_tower = clip._runners.image(clip._shelf("calibration")).towers[0]
    tower, sizes, room = device_tower.tower, [], 3

    def cramped(pixels):
        sizes.append(len(pixels))
        if len(pixels) > room:
            raise error
        return tower(pixels)

    device_tower.tower = cramped
    np.testing.assert_allclose(clip.images(photos), tiny.images(photos), atol=1e-5)
    assert sizes == [12, 6, 3, 3, 3, 3]
    room = 0
    with pytest.raises(MemoryError, match="cpu has no memory left for one image"):
        clip.images(photos)
    error = RuntimeError("another fault")
    with pytest.raises(RuntimeError, match="another fault"):
        clip.images(photos)


def test_folders_are_sorted_and_hold_only_images(tmp_path):
    for name in "b/2.JPG", "b/._2.jpg", "a/1.png", "a/Thumbs.db", "a/notes.pdf", ".git/3.jpg":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    os.symlink(tmp_path, tmp_path / "b" / "loop")
    assert list_images(tmp_path) == [str(tmp_path / "a/1.png"), str(tmp_path / "b/2.JPG")]


@pytest.mark.parametrize("cache", [True, False])
def test_bad_files_raise_unless_skipped(tiny_model, tiny, photos, tmp_path, cache):
    clip = Encoder(tiny_model, cache=cache and tmp_path, precision="exact")
    expected = tiny.images(photos)
    photos[2].write_bytes(photos[2].read_bytes()[:2000])
    photos[4].write_bytes(b"")
    photos[5].write_bytes(b"")
    photos[7].unlink()
    with pytest.raises(BadImageError, match=r"02\.jpg \(row 2\).*truncated"):
        clip.images(photos)

    result = clip.try_images(photos)
    assert list(result.missing) == np.flatnonzero(~result.found).tolist() == [2, 4, 5, 7]
    assert all(photos[row].name in reason for row, reason in result.missing.items())
    assert np.isnan(result.embeddings[~result.found]).all()
    np.testing.assert_allclose(result.embeddings[result.found], expected[result.found], atol=1e-5)


def test_a_cut_prompt_warns_every_time(tiny_model, tmp_path):
    clip = Encoder(tiny_model, cache=tmp_path)
    with warnings.catch_warnings(action="error"):
        clip.texts("dog " * 14)  # with its two markers, exactly the limit
    for _ in range(2):
        with pytest.warns(UserWarning, match="16 tokens.*row 1"):
            clip.texts(["dog", "dog " * 15])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pretrained": None}, "neither a weights file nor a tag"),
        ({"pretrained": "opnai"}, "openai"),
        ({"model": "ViT-Z"}, "unknown model"),
        ({"precision": "fp16"}, "precision"),
        ({"device": "gpu"}, "device"),
        ({"batch_size": 0}, "batch_size"),
        ({"activation": "gelu"}, "uses quick_gelu"),
    ],
)
def test_bad_settings_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Encoder(**arguments)


@pytest.mark.parametrize("images", [{"a.jpg"}, [np.zeros((4, 4, 3))], [float("nan")]])
def test_what_is_not_a_list_of_images_is_refused(tiny, images):
    with pytest.raises(TypeError):
        tiny.images(images)


def test_a_weights_file_must_state_its_activation(clip, crops):
    file = clip._checkpoint.weights
    with pytest.raises(ValueError, match="activation"):
        Encoder("ViT-B-32", file)
    right, wrong = (
        Encoder("ViT-B-32", file, activation=name, precision="exact").images(crops[0])
        for name in ("quick_gelu", "gelu")
    )
    assert (right @ clip.images(crops[0]).T).item() > 0.99999
    assert (wrong @ clip.images(crops[0]).T).item() < 0.999


def test_weights_that_are_absent_or_do_not_fit_never_run(make_model, tiny, crops):
    with pytest.raises(ValueError, match="cannot be loaded as RN50"):
        Encoder("RN50", tiny._checkpoint.weights, activation="gelu").images(crops[0])
    model = make_model()
    os.remove(Encoder(model)._checkpoint.weights)
    with pytest.raises(FileNotFoundError, match="no weights"):
        Encoder(model)


def test_process_wide_settings_are_left_alone(make_model, photos):
    def state():
        return (
            torch.get_num_threads(),
            torch.is_grad_enabled(),
            torch.get_float32_matmul_precision(),
            torch.backends.cudnn.benchmark,
            torch.get_rng_state().tolist(),
        )

    model = make_model()
    before = state()
    clip = Encoder(model, precision="fast", cache=False)
    clip.images(photos), clip.texts("a dog")
    assert state() == before


def test_the_callers_autocast_does_not_reach_the_model(tiny, photos):
    expected = tiny.images(photos), tiny.texts("a dog")
    with torch.autocast("cpu", torch.bfloat16):
        np.testing.assert_array_equal(tiny.images(photos), expected[0])
        np.testing.assert_array_equal(tiny.texts("a dog"), expected[1])


def test_float32_is_not_rounded_whatever_the_program_has_asked_for(tiny, photos):
    expected = tiny.images(photos), tiny.texts("a dog")
    backends = torch.backends
    switches = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul

    def state():
        return [switch.fp32_precision for switch in switches]

    torch.set_float32_matmul_precision("medium")
    try:
        np.testing.assert_array_equal(tiny.images(photos), expected[0])
        np.testing.assert_array_equal(tiny.texts("a dog"), expected[1])
        with hardware.inference(torch.device("cpu")):
            tiny.texts("a cat")  # which ends first, as another thread's call might
            assert state() == ["ieee"] * 3
        assert state() == ["tf32", "tf32", "bf16"]
        assert torch.get_float32_matmul_precision() == "medium"
        assert backends.cudnn.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_cached_run_imports_no_model(clip, photos):
    clip.images(photos[:2]), clip.texts("a dog")
    script = (
        "import sys; from clipdebias import Encoder; clip = Encoder(precision='exact');"
        "clip = Encoder.from_description(clip.description());"  # as `predict` makes it
        "clip.images(sys.argv[1:]); clip.texts('a dog'); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, *photos[:2]], check=True)
