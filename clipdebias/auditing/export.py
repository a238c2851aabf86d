"""A classifier as one file, from pixels to probabilities. docs/formats.md has the format."""

import json
import logging
import mmap
import warnings
import zipfile
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import torch
from torch import Tensor

from clipdebias._utils.outputs import replacing, require_replaceable
from clipdebias.encoding.encoder import Encoder
from clipdebias.encoding.geometry import Preprocessing

if TYPE_CHECKING:
    from clipdebias.auditing.classifier import Classifier

FORMAT_VERSION = 1
_MARK = "clipdebias_export"  # the entry that holds the version, and tells our files from others
_MOST_ONNX_BYTES = 2**31 - 2**24  # of weights, as protobuf holds 2 GB


class _Network(torch.nn.Module):
    def __init__(self, classifier: "Classifier", encoder: Encoder) -> None:
        super().__init__()
        self.features = classifier.features.split("+")
        self.tower = encoder._traceable(None if self.features == ["whole"] else classifier.subject)
        self.weights = torch.tensor(classifier.weights, dtype=torch.float32)
        self.intercepts = torch.tensor(classifier.intercepts, dtype=torch.float32)

    def forward(self, pixels: Tensor) -> Tensor:
        parts = self.tower(pixels)
        X = torch.cat([parts[name] for name in self.features], dim=1)
        return torch.nn.functional.linear(X, self.weights, self.intercepts).softmax(dim=1)


def export(classifier: "Classifier", encoder: Encoder, file: Path) -> str:
    write = {".onnx": _write_onnx, ".pt2": _write_pt2}.get(file.suffix.lower())
    if write is None:
        raise ValueError(f"{file} must end in .onnx or .pt2")
    if write is _write_onnx and not find_spec("onnxscript"):
        raise ImportError('ONNX needs the export extra: in the clone, run pip install ".[export]"')
    if classifier.weights.shape[1] != encoder.dimension * len(classifier.features.split("+")):
        raise ValueError(f"this classifier was not fitted on the embeddings of {encoder.model}")
    require_replaceable(file, _is_an_export, "a file that `export` wrote")
    view = encoder._preprocessing
    entries = {
        _MARK: str(FORMAT_VERSION),
        "classes": json.dumps(classifier.classes.tolist()),
        "preprocessing": _instructions(view),
    }
    with replacing(file) as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch's, about its own workings
        network = _Network(classifier, encoder).eval()
        example = torch.zeros(2, view.height, view.width, 3, dtype=torch.uint8)
        with torch.no_grad():
            program = torch.export.export(
                network, (example,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]
            )
        write(program, entries, stream)
    return entries["preprocessing"]


def _instructions(view: Preprocessing) -> str:
    resizing = {
        "shortest": "resized to cover that size (in whole pixels), then cropped about its centre",
        "longest": f"resized to fit that size and centred on the grey {view.fill_color}",
        "squash": "stretched to that size",
    }[view.resize_mode]
    return (
        f"pixels is RGB uint8 of shape (n, {view.height}, {view.width}, 3): "
        f"each picture upright, {resizing}, with a {view.interpolation} filter."
    )


def _write_pt2(
    program: torch.export.ExportedProgram, entries: dict[str, str], stream: BinaryIO
) -> None:
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # which would name folders on this computer
    torch.export.save(program, stream, extra_files=entries)


def _write_onnx(
    program: torch.export.ExportedProgram, entries: dict[str, str], stream: BinaryIO
) -> None:
    for library in "torch.onnx", "onnxscript":
        logging.getLogger(library).setLevel(logging.ERROR)
    converted = torch.onnx.export(
        program,
        input_names=["pixels"],
        output_names=["probabilities"],
        dynamic_shapes=[{0: "n"}],
        verbose=False,
    )
    assert converted is not None
    model = converted.model
    weights = (value.const_value for value in model.graph.initializers.values())
    if sum(array.nbytes for array in weights if array is not None) > _MOST_ONNX_BYTES:
        raise ValueError("this model is over the 2 GB that one ONNX file holds; export a .pt2")
    for node in model.graph.all_nodes():
        node.metadata_props.clear()  # which would name folders on this computer
    model.metadata_props.update(entries)
    stream.write(converted.model_proto.SerializeToString())


def _is_an_export(file: Path) -> bool:
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            return any(name.endswith(f"/{_MARK}") for name in archive.namelist())
    with (
        open(file, "rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return content.rfind(_MARK.encode()) >= 0
