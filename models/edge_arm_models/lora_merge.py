"""Build a fine-tuned encoder by merging low-rank deltas into base weights, in the embedder's ONNX graph.

Both base models have the embedder's architecture and vocabulary. Matrices use PyTorch's names, and have the shape
(inputs, outputs).
"""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper
from safetensors.numpy import load_file

from edge_arm_models.catalog import DEFAULT_EMBEDDER, load_catalog

Weights = dict[str, NDArray[Any]]
_MAX_QUANTIZED_WEIGHT = 64
"""Half of the int8 range, as in the embedder. Without VNNI, full-range products overflow when summed."""


def load_embedder_weights(path: Path) -> Weights:
    model = onnx.load(path)
    initializers = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    weights = {name: value for name, value in initializers.items() if name.endswith((".weight", ".bias"))}
    for name, prefix in _find_quantized_prefixes(model).items():
        centered_values = initializers[f"{prefix}_quantized"].astype(np.float32) - initializers[f"{prefix}_zero_point"]
        weights[name] = centered_values * initializers[f"{prefix}_scale"]
    return weights


def load_checkpoint_weights(path: Path) -> Weights:
    weights = {name.removeprefix("bert."): value for name, value in load_file(path).items()}
    return {name: value.T if name.startswith("encoder.") else value for name, value in weights.items()}


def build_tuned_model(embedder_path: Path, base_weights: Weights, deltas: Mapping[str, NDArray[Any]]) -> bytes:
    model = onnx.load(embedder_path)
    values = {name: value for name, value in base_weights.items() if value.ndim == 1}
    for name, prefix in _find_quantized_prefixes(model).items():
        if name.startswith("embeddings."):
            scale = np.abs(base_weights[name]).max() / 127
            values[f"{prefix}_quantized"] = (np.round(base_weights[name] / scale) + 128).astype(np.uint8)
        else:
            matrix = base_weights[name] + deltas[f"{name}.down"].astype(np.float32) @ deltas[f"{name}.up"].astype(
                np.float32
            )
            scale = np.abs(matrix).max(axis=0) / _MAX_QUANTIZED_WEIGHT
            values[f"{prefix}_quantized"] = np.round(matrix / scale).astype(np.int8)
        values[f"{prefix}_scale"] = np.asarray(scale, np.float32)
    for tensor in model.graph.initializer:
        if tensor.name in values:
            tensor.CopyFrom(numpy_helper.from_array(values[tensor.name], tensor.name))
    return bytes(model.SerializeToString())


def _find_quantized_prefixes(model: onnx.ModelProto) -> dict[str, str]:
    """Map the name of each quantized weight to the prefix of its initializer names."""
    embedding_names = (f"embeddings.{table}_embeddings.weight" for table in ("word", "position", "token_type"))
    prefixes = {name: name for name in embedding_names}
    for node in model.graph.node:
        if node.op_type == "MatMulInteger":
            layer = node.name.removeprefix("/").removesuffix("/MatMul_quant").replace("/", ".")
            prefixes[f"{layer}.weight"] = node.input[1].removesuffix("_quantized")
    return prefixes


if __name__ == "__main__":
    base_path, deltas_path = map(Path, sys.argv[1:])
    base_weights = (
        load_embedder_weights(base_path) if base_path.suffix == ".onnx" else load_checkpoint_weights(base_path)
    )
    sys.stdout.buffer.write(
        build_tuned_model(load_catalog()[DEFAULT_EMBEDDER].path, base_weights, np.load(deltas_path))
    )
