"""Time clipdebias against open_clip and two engines, and measure its cosine to open_clip.

Contenders alternate in one run, warm, with the cache off, and their medians are compared.
docs/results/speed.md has the results.
"""

import ctypes
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice, product
from pathlib import Path
from statistics import median

import numpy as np
import torch
import typer
from peers import ENGINES, OpenClip, Setup, engine_images, matmul_limits, timed
from PIL import Image, ImageOps

from clipdebias import Encoder
from clipdebias.encoding.sources import list_images
from clipdebias.studies.results import markdown_table

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
MEAN_BOUND = {"exact": 0.99999, "auto": 0.9999, "fast": 0.998}


def race(contenders, items, rounds):
    """Each contender's seconds in every round, and its output."""
    seconds, outputs = {name: [] for name in contenders}, {}
    for _, (name, run) in product(range(rounds), contenders.items()):
        took, outputs[name] = timed(run, items)
        seconds[name].append(took)
    return seconds, outputs


def cosines(vectors, reference):
    vectors, reference = vectors.astype(float), reference.astype(float)
    lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(reference, axis=1)
    return (vectors * reference).sum(axis=1) / lengths


def report(seconds, outputs, reference, peers):
    """`peers` names, for each contender, the one that it is measured against."""
    rows = []
    runs = {name: len(outputs[name]) / np.array(took) for name, took in seconds.items()}
    rates = {name: median(its) for name, its in runs.items()}
    for name, rate in rates.items():
        closeness = cosines(outputs[name], reference[: len(outputs[name])])
        rows.append(
            {
                "Contender": name,
                "Per second": f"{rate:.2f}",
                "Spread": f"{runs[name].min():.2f} to {runs[name].max():.2f}",
                "Against the peer": f"{rate / rates[peers[name]]:.2f}x" if name in peers else "",
                "Mean cosine": f"{closeness.mean():.6f}",
                "Lowest": f"{closeness.min():.6f}",
            }
        )
    print(markdown_table(rows), flush=True)


def encoder(model, pretrained, device, precision):
    # A weights file is taken to use plain GELU, as the peer takes it.
    activation = "gelu" if Path(pretrained).is_file() else None
    settings = {"device": device, "precision": precision, "activation": activation}
    return Encoder(model, pretrained, cache=False, progress=False, **settings)


def best_setups(peer, paths, levels):
    """The peer's fastest configuration that holds each level, from a short trial of them all."""
    setups = peer.setups()
    on_cpu = peer.device.type == "cpu"
    trial = paths[: 2 * max(setup.batch for setup in setups)] if on_cpu else paths
    seconds, outputs = {}, {}
    for setup in setups:
        run = peer.images(setup)
        run(trial[: setup.batch] if on_cpu else trial)
        seconds[setup], outputs[setup] = timed(run, trial)
        print(f"trial: {setup}: {len(trial) / seconds[setup]:.2f}/s", file=sys.stderr)

    def holds(setup, level):
        if level == "fast" or not on_cpu:  # there the peer is the fastest, however close it is
            return True
        return cosines(outputs[setup], outputs[setups[0]]).mean() >= MEAN_BOUND[level]

    return {level: min((s for s in setups if holds(s, level)), key=seconds.get) for level in levels}


def enlarge(path, target, seed):
    """A 12-megapixel JPEG of a photo, with grain so that it is as slow to decode as a real one."""
    image = ImageOps.fit(Image.open(path).convert("RGB"), (4000, 3000))
    grain = np.random.default_rng(seed).integers(-7, 8, (3000, 4000, 1), np.int16)
    Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8)).save(
        target, quality=90
    )
    return target


@app.command()
def images(
    photos: Path,
    model: str = "ViT-B-32",
    pretrained: str = "openai",
    device: str = "cpu",
    levels: str = "exact,auto,fast",
    count: int = 500,
    rounds: int = 5,
    large: int = typer.Option(0, help="Use this many photos, enlarged to 12 megapixels, in turn."),
    engines: int = typer.Option(0, help="Also time OpenVINO and ONNX Runtime, on so many images."),
):
    """JPEG files to vectors."""
    with tempfile.TemporaryDirectory() as folder:
        paths = list_images(photos)
        if large:
            targets = [f"{folder}/{index}.jpg" for index in range(large)]
            with ThreadPoolExecutor(4) as pool:
                paths = list(pool.map(enlarge, paths, targets, range(large)))
        paths = list(islice(cycle(paths), count))

        peer = OpenClip(model, pretrained, device)
        setups = best_setups(peer, paths, levels.split(","))
        contenders = {f"open_clip: {setup}": peer.images(setup) for setup in setups.values()}
        peers = {}
        for level, setup in setups.items():
            contenders[level] = encoder(model, pretrained, device, level).images
            peers[level] = f"open_clip: {setup}"
        for name, convert in ENGINES.items() if engines else ():
            converted = engine_images(convert, peer, setup)
            contenders[name] = lambda paths, run=converted: run(paths[:engines])
            peers[name] = peers[level]
        for run in contenders.values():
            run(paths[: setup.batch] if device == "cpu" else paths)
        seconds, outputs = race(contenders, paths, rounds)

        reference = next((outputs[name] for name in outputs if "fp32" in name), None)
        if reference is None:
            torch.backends.cudnn.allow_tf32 = False
            reference = peer.images(Setup(32, setup.workers, None, False))(paths)
    print(f"{model}, {count} images, {rounds} round(s); GFLOP/s: {matmul_limits(device)}")
    report(seconds, outputs, reference, peers)


@app.command()
def texts(
    model: str = "ViT-B-32", pretrained: str = "openai", device: str = "cpu", rounds: int = 3
):
    """A prompt for each of ImageNet's 1,000 classes."""
    from open_clip import IMAGENET_CLASSNAMES

    prompts = [f"a photo of a {name}." for name in IMAGENET_CLASSNAMES]
    peer = OpenClip(model, pretrained, device)
    batches = (16, 64) if device == "cpu" else (250, 1000)
    peer.texts(prompts[:16], 16)
    batch = min(batches, key=lambda size: timed(peer.texts, prompts[: max(batches)], size)[0])
    name = f"open_clip: fp32, batch {batch}"
    ours = encoder(model, pretrained, device, "exact").texts
    ours(prompts[:64])
    seconds, outputs = race(
        {name: partial(peer.texts, batch=batch), "exact": ours}, prompts, rounds
    )
    report(seconds, outputs, outputs[name], {"exact": name})


@app.command()
def separate(
    photos: Path, model: str = "ViT-B-32", level: str = "auto", count: int = 500, rounds: int = 3
):
    """What `separate` costs beyond `images`."""
    paths, clip = list_images(photos)[:count], encoder(model, "openai", "auto", level)
    contenders = {"images": clip.images, "separate": partial(clip.separate, subject="animal")}
    race(contenders, paths[:32], 1)
    seconds, _ = race(contenders, paths, rounds)
    print(
        f"{model}, {level}: {median(seconds['separate']) / median(seconds['images']) - 1:+.0%} time"
    )


PEER_SCRIPT = """
import sys, open_clip, torch
from PIL import Image
model, transform = open_clip.create_model_from_pretrained(f"{sys.argv[1]}-quickgelu", "openai")
with torch.inference_mode():
    model.eval().encode_image(torch.stack([transform(Image.open(p)) for p in sys.argv[2:]]))
"""


@app.command()
def cold(photos: Path, model: str = "ViT-B-32", rounds: int = 3):
    """Ten images in a fresh process: default settings, an empty cache, the weights on disk."""
    ours = "import sys, clipdebias as c; c.Encoder(sys.argv[1], cache={!r}).images(sys.argv[2:])"

    def run(script, paths):
        shutil.rmtree(cache, ignore_errors=True)
        subprocess.run([sys.executable, "-c", script, model, *paths], check=True)

    with tempfile.TemporaryDirectory() as folder:
        cache = f"{folder}/cache"
        scripts = {"open_clip": PEER_SCRIPT, "clipdebias": ours.format(cache)}
        contenders = {name: partial(run, script) for name, script in scripts.items()}
        seconds, _ = race(contenders, list_images(photos)[:10], rounds)
    print(model, {name: f"{median(took):.1f} s" for name, took in seconds.items()})


if __name__ == "__main__":
    # Left alone, glibc may or may not hand open_clip's large activations back to the system after
    # every layer, which costs it up to a quarter of its speed.
    for setting in (-1, -3) if sys.platform == "linux" else ():  # the trim and mmap thresholds
        ctypes.CDLL(None).mallopt(setting, 1 << 30)
    app()
