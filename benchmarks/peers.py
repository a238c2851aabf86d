"""The contenders that are not clipdebias, and the machine's own limit."""

import copy
import sys
import time
import warnings
from dataclasses import dataclass
from itertools import product

import numpy as np
import open_clip
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps

from clipdebias._utils.threads import core_count
from clipdebias.encoding import hardware


class Files(torch.utils.data.Dataset):
    """Indexed by path, so that one set of persistent workers serves every call."""

    def __init__(self, transform):
        self.transform = transform

    def __getitem__(self, path):
        image = Image.open(path)
        ImageOps.exif_transpose(image, in_place=True)
        return self.transform(image)


@dataclass(frozen=True)
class Setup:
    batch: int
    workers: int
    autocast: torch.dtype | None
    channels_last: bool

    def __str__(self):
        arithmetic = f"autocast {self.autocast}".replace("torch.", "") if self.autocast else "fp32"
        layout = ", channels-last" if self.channels_last else ""
        return f"{arithmetic}{layout}, batch {self.batch}, {self.workers} workers"


class OpenClip:
    """open_clip as a careful user runs it."""

    def __init__(self, model, pretrained, device):
        quick = open_clip.get_pretrained_cfg(model, pretrained).get("quick_gelu", False)
        self.model, self.transform = open_clip.create_model_from_pretrained(
            model, pretrained, device=device, force_quick_gelu=quick
        )
        self.model.eval()
        self.tokenizer = open_clip.get_tokenizer(model)
        self.device = torch.device(device)

    def setups(self):
        """The ordinary configurations that are worth a trial on this machine."""
        on_cpu = self.device.type == "cpu"
        if not on_cpu:
            dtypes, batches = [torch.float16], [16, 32, 64]
        else:
            dtypes = [None, torch.bfloat16] if hardware.has_bfloat16() else [None]
            grid = getattr(self.model.visual, "grid_size", (7, 7))
            batches = [8, 32] if grid[0] * grid[1] < 100 else [2, 8]
        layouts = [False, True] if hasattr(self.model.visual, "attnpool") else [False]
        return [Setup(*s) for s in product(batches, [core_count()], dtypes, layouts)]

    def loader(self, setup):
        """A function from paths to batches of pixels."""
        batches = []
        loader = torch.utils.data.DataLoader(
            Files(self.transform),
            batch_sampler=batches,
            num_workers=setup.workers,
            persistent_workers=True,
            pin_memory=self.device.type == "cuda",
        )

        def load(paths):
            batches[:] = [paths[i : i + setup.batch] for i in range(0, len(paths), setup.batch)]
            return loader

        return load

    def images(self, setup):
        """A function from paths to unit vectors."""
        load, visual, layout = self.loader(setup), self.model.visual, torch.contiguous_format
        if setup.channels_last:
            layout = torch.channels_last
            visual = copy.deepcopy(visual).to(memory_format=layout)

        @torch.inference_mode()
        def embed(paths):
            with torch.autocast(self.device.type, setup.autocast, enabled=bool(setup.autocast)):
                vectors = [
                    visual(pixels.to(self.device, non_blocking=True, memory_format=layout))
                    for pixels in load(paths)
                ]
            return F.normalize(torch.cat(vectors).float()).cpu().numpy()

        return embed

    @torch.inference_mode()
    def texts(self, prompts, batch):
        tokens = self.tokenizer(prompts).to(self.device)
        vectors = [self.model.encode_text(part, normalize=True) for part in tokens.split(batch)]
        return torch.cat(vectors).cpu().numpy()


def _in_openvino(visual, example):
    # With its telemetry package unimportable, OpenVINO falls back to a stub that sends nothing.
    sys.modules["openvino_telemetry"] = None
    import openvino

    graph = openvino.convert_model(visual, example_input=example, input=tuple(example.shape))
    compiled = openvino.Core().compile_model(graph, "CPU")
    return lambda pixels: compiled(pixels)[0]


def _in_onnx_runtime(visual, example):
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    graph = torch.onnx.export(visual, (example,), input_names=["pixels"], verbose=False)
    session = onnxruntime.InferenceSession(graph.model_proto.SerializeToString())
    return lambda pixels: session.run(None, {"pixels": pixels})[0]


ENGINES = {"OpenVINO": _in_openvino, "ONNX Runtime": _in_onnx_runtime}


def engine_images(convert, peer, setup):
    """The same model in another engine, at that one's default precision, behind the same loader."""
    shape = setup.batch, 3, *np.broadcast_to(peer.model.visual.image_size, 2).tolist()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        run, load = convert(peer.model.visual, torch.zeros(shape)), peer.loader(setup)

    def embed(paths):
        padded = (F.pad(x, (0, 0) * 3 + (0, setup.batch - len(x))) for x in load(paths))
        vectors = np.concatenate([run(x.numpy()) for x in padded])[: len(paths)]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return embed


def matmul_limits(device):
    """GFLOP/s of one large matrix multiply, in each arithmetic that the device has."""
    size = 2048 if device == "cpu" else 8192
    dtypes = [torch.float32]
    if device != "cpu" or hardware.has_bfloat16():
        dtypes.append(torch.bfloat16 if device == "cpu" else torch.float16)
    jobs = {}
    for dtype in dtypes:
        x = torch.randn(size, size, device=device).to(dtype)
        jobs[str(dtype).removeprefix("torch.")] = lambda x=x: F.linear(x, x)[0, 0].item()
    if device == "cpu" and hardware.has_int8():
        levels = torch.randint(0, 64, (size, size), dtype=torch.uint8)
        weights = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        scales = torch.ones(size), torch.zeros(size, dtype=torch.long)
        jobs["int8"] = lambda: torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, weights, *scales, None, 1.0, 0, torch.float32, "none", [], ""
        )
    return {
        name: round(2 * size**3 / min(timed(job)[0] for _ in range(8)) / 1e9)
        for name, job in jobs.items()
    }


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result
