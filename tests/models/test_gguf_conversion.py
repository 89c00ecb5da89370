"""Convert a checkpoint with random weights to GGUF, and compare llama.cpp's output with a reference."""

import hashlib
import json
from dataclasses import replace
from threading import Event

import gguf
import numpy as np
import pytest
from ml_dtypes import bfloat16
from safetensors.numpy import save

from edge_arm.progress import ignore_progress
from edge_arm_models import download, gguf_conversion
from edge_arm_models.catalog import CatalogEntry, ModelFile
from edge_arm_models.chat.llama import ChatModel
from edge_arm_models.errors import ModelBackendError

HIDDEN_SIZE, HEAD_COUNT, KV_HEAD_COUNT, HEAD_SIZE, INTERMEDIATE_SIZE = 128, 4, 2, 32, 64
TOKENS = ["<|im_start|>", "<|im_end|>", *gguf.vocab.bytes_to_unicode().values(), "ab"]
CONFIG = {
    "hidden_size": HIDDEN_SIZE,
    "intermediate_size": INTERMEDIATE_SIZE,
    "num_hidden_layers": 1,
    "num_attention_heads": HEAD_COUNT,
    "num_key_value_heads": KV_HEAD_COUNT,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100.0,
    "bos_token_id": 0,
    "eos_token_id": 1,
}
TENSOR_SHAPES = {
    "embed_tokens": (len(TOKENS), HIDDEN_SIZE),
    "norm": (HIDDEN_SIZE,),
    "layers.0.input_layernorm": (HIDDEN_SIZE,),
    "layers.0.post_attention_layernorm": (HIDDEN_SIZE,),
    **{f"layers.0.self_attn.{name}_proj": (HIDDEN_SIZE, HIDDEN_SIZE) for name in "qo"},
    **{f"layers.0.self_attn.{name}_proj": (KV_HEAD_COUNT * HEAD_SIZE, HIDDEN_SIZE) for name in "kv"},
    **{f"layers.0.mlp.{name}_proj": (INTERMEDIATE_SIZE, HIDDEN_SIZE) for name in ("gate", "up")},
    "layers.0.mlp.down_proj": (HIDDEN_SIZE, INTERMEDIATE_SIZE),
}
TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"


def generate_weights():
    rng = np.random.default_rng(0)
    distribution_by_rank = {1: (1, 0.2), 2: (0, 0.12)}
    return {
        name: rng.normal(*distribution_by_rank[len(shape)], shape).astype(bfloat16)
        for name, shape in TENSOR_SHAPES.items()
    }


def compute_reference_logits(weights, tokens):
    """Return the next-token logits for `tokens` from a NumPy reference implementation of the Llama layer."""
    weights_by_name = {name.rpartition(".")[2]: tensor.astype(np.float32) for name, tensor in weights.items()}

    def apply_rms_norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weights_by_name[name]

    def apply_rope(x):
        angles = np.arange(len(x))[:, None, None] * CONFIG["rope_theta"] ** (-np.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
        first_half, second_half = np.split(x, 2, -1)
        rotated_pairs = (first_half + 1j * second_half) * np.exp(1j * angles)
        return np.concatenate([rotated_pairs.real, rotated_pairs.imag], -1)

    x = weights_by_name["embed_tokens"][tokens]
    q, k, v = (
        (apply_rms_norm(x, "input_layernorm") @ weights_by_name[f"{name}_proj"].T).reshape(len(x), -1, HEAD_SIZE)
        for name in "qkv"
    )
    k, v = (projection.repeat(HEAD_COUNT // KV_HEAD_COUNT, 1) for projection in (apply_rope(k), v))
    attention = np.exp(np.einsum("hd,thd->ht", apply_rope(q)[-1], k) / HEAD_SIZE**0.5)
    x = (
        x[-1]
        + weights_by_name["o_proj"] @ np.einsum("ht,thd->hd", attention / attention.sum(1, keepdims=True), v).ravel()
    )
    gate, up = (
        weights_by_name[f"{name}_proj"] @ apply_rms_norm(x, "post_attention_layernorm") for name in ("gate", "up")
    )
    return weights_by_name["embed_tokens"] @ apply_rms_norm(
        x + weights_by_name["down_proj"] @ (gate / (1 + np.exp(-gate)) * up), "norm"
    )


@pytest.fixture
def catalog_entry(hub, monkeypatch):
    monkeypatch.setattr(gguf_conversion, "_QUANTIZATION_CHUNK_ROWS", 100)
    bpe = {"vocab": {token: id_ for id_, token in reversed(list(enumerate(TOKENS)))}, "merges": ["a b"]}
    files = {
        "config.json": CONFIG,
        "tokenizer.json": {"model": bpe, "added_tokens": [{"id": 0}, {"id": 1}]},
        "tokenizer_config.json": {"chat_template": TEMPLATE},
    }
    hub.files = {name: json.dumps(content).encode() for name, content in files.items()}
    hub.files["model.safetensors"] = save(
        {f"model.{name}.weight": tensor for name, tensor in generate_weights().items()}
    )
    parts = tuple(ModelFile(name, hashlib.sha256(content).hexdigest()) for name, content in hub.files.items())
    return CatalogEntry("tiny", "chat", "someone/tiny", "MIT", 1, 1, True, parts)


def test_converted_model_matches_reference_logits(catalog_entry):
    model = ChatModel(download.download_model(catalog_entry, ignore_progress), 256, "")
    tokens = model.encode("a cab is about")
    assert tokens.count(TOKENS.index("ab")) == 2
    assert model.encode("<|im_end|>", special_tokens=True) == [1] != model.encode("<|im_end|>")
    model.prefill_prompt(tokens, Event())
    np.testing.assert_allclose(model._get_logits(), compute_reference_logits(generate_weights(), tokens), atol=0.2)
    model.close()


def test_interrupted_conversion_restarts_without_download_and_cleans_up(catalog_entry, hub):
    def interrupt_build(stage, *_):
        if stage.startswith("Building"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        download.download_model(catalog_entry, interrupt_build)
    assert not catalog_entry.path.exists()
    tensors = gguf.GGUFReader(download.download_model(catalog_entry, ignore_progress)).tensors
    assert {(len(tensor.shape), tensor.tensor_type.name) for tensor in tensors} == {(1, "F32"), (2, "Q8_0")}
    assert len(hub.request_log) == 4
    assert {path.name for path in catalog_entry.folder.iterdir()} - {"lock"} == {catalog_entry.path.name}


def test_q4_model_keeps_q8_embeddings_and_approximates_logits(catalog_entry):
    path = download.download_model(replace(catalog_entry, quantization="q4_0"), ignore_progress)
    tensor_types = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}
    assert (tensor_types["token_embd.weight"], tensor_types["blk.0.attn_q.weight"]) == ("Q8_0", "Q4_0")
    model = ChatModel(path, 256, "")
    model.prefill_prompt(tokens := model.encode("a cab is about"), Event())
    assert np.corrcoef(model._get_logits(), compute_reference_logits(generate_weights(), tokens))[0, 1] > 0.9
    model.close()


def test_unknown_architecture_error_suggests_newer_llama_cpp(catalog_entry):
    path = download.download_model(catalog_entry, ignore_progress)
    path.write_bytes(path.read_bytes().replace(b"llama", b"zzzzz"))
    with pytest.raises(ModelBackendError, match=r"needs a newer llama\.cpp"):
        ChatModel(path, 256, "")
