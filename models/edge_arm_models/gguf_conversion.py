"""Build a GGUF file from a SmolLM2 checkpoint, one tensor at a time and without torch."""

import json
import math
import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (registers bfloat16 with numpy)
import numpy as np
from gguf import GGMLQuantizationType as Kind
from numpy.typing import NDArray
from safetensors import safe_open

_QUANTIZATION_CHUNK_ROWS = 2048


def build_gguf(
    checkpoint_directory: Path, output_path: Path, quantization: str, progress: Callable[[int, int], None]
) -> None:
    config, tokenizer, tokenizer_config = (
        json.loads((checkpoint_directory / name).read_bytes())
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
    temporary_path, weights_path = output_path.with_suffix(".part"), checkpoint_directory / "model.safetensors"
    writer = gguf.GGUFWriter(temporary_path, "llama")
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantization.upper()}"])
    _add_architecture_metadata(writer, config)
    _add_tokenizer_metadata(writer, config, tokenizer["model"], {token["id"] for token in tokenizer["added_tokens"]})
    writer.add_chat_template(tokenizer_config["chat_template"])
    tensor_types = _add_tensor_metadata(writer, config, weights_path, Kind[quantization.upper()])
    with closing(writer):
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()

        head_counts = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
        for completed_count, (key, tensor_type) in enumerate(tensor_types.items(), 1):
            # Reopen the file for each tensor, so that mapped pages do not accumulate.
            with safe_open(weights_path, "numpy") as file:
                tensor = file.get_tensor(key)
            if head_count := head_counts.get(key.split(".")[-2]):
                tensor = _interleave_rotary_rows(tensor, head_count)
            writer.write_tensor_data(_quantize_tensor(tensor, tensor_type))
            progress(completed_count, len(tensor_types))
    with temporary_path.open("rb") as output_file:
        os.fsync(output_file.fileno())
    temporary_path.replace(output_path)


def _add_tensor_metadata(
    writer: gguf.GGUFWriter, config: dict[str, Any], weights_path: Path, default_type: Kind
) -> dict[str, Kind]:
    """Add each tensor's metadata to `writer`, and return the quantization types by tensor name.

    The token embeddings are also the output projection, so they use 8-bit quantization.
    """
    name_map, tensor_types = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"]), {}
    with safe_open(weights_path, "numpy") as file:
        shapes = {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118  (`file` is not a dict)
    for key, shape in shapes.items():
        tensor_types[key] = tensor_type = (
            Kind.F32 if len(shape) == 1 else Kind.Q8_0 if "embed_tokens" in key else default_type
        )
        size_bytes = math.prod(gguf.quant_shape_to_byte_shape(shape, tensor_type))
        writer.add_tensor_info(
            str(name_map.get_name(key, try_suffixes=[".weight"])), shape, np.dtype("f4"), size_bytes, tensor_type
        )
    return tensor_types


def _add_architecture_metadata(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _add_tokenizer_metadata(
    writer: gguf.GGUFWriter, config: dict[str, Any], bpe: dict[str, Any], added_token_ids: set[int]
) -> None:
    tokens = sorted(bpe["vocab"], key=bpe["vocab"].get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if i in added_token_ids else gguf.TokenType.NORMAL for i in range(len(tokens))]
    )
    writer.add_token_merges(bpe["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _interleave_rotary_rows(projection: NDArray[Any], head_count: int) -> NDArray[Any]:
    """Reorder rows for RoPE: the checkpoint pairs row i of a head with row i + half, llama.cpp adjacent rows."""
    row_order = np.arange(len(projection)).reshape(head_count, 2, -1).transpose(0, 2, 1).ravel()
    return projection[row_order]


def _quantize_tensor(matrix: NDArray[Any], tensor_type: Kind) -> NDArray[Any]:
    chunks = (
        matrix[start : start + _QUANTIZATION_CHUNK_ROWS] for start in range(0, len(matrix), _QUANTIZATION_CHUNK_ROWS)
    )
    return np.concatenate([gguf.quantize(chunk.astype(np.float32), tensor_type) for chunk in chunks])
