"""The frozen 22M-parameter encoder in PyTorch with a low-rank delta per matrix, and the training loop."""

import time
from functools import cache

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from edge_arm import models
from edge_arm_models.encoder import DELTAS_DIRECTORY

HIDDEN_SIZE, LAYER_COUNT, HEAD_COUNT, LORA_RANK = 384, 6, 12, 32
BATCH_SIZE = 16
tokenize_word = cache(lambda word: models.load_embedder("minilm").tokenize_word(word))


class Encoder(nn.Module):
    def __init__(self, base_weights):
        super().__init__()
        self.base_weights = {name: torch.tensor(np.ascontiguousarray(value)) for name, value in base_weights.items()}
        self.matrix_names = [
            name for name, value in base_weights.items() if name.startswith("encoder.") and value.ndim == 2
        ]
        shapes = [base_weights[name].shape for name in self.matrix_names]
        self.down = nn.ParameterList(torch.randn(input_size, LORA_RANK) / input_size**0.5 for input_size, _ in shapes)
        self.up = nn.ParameterList(torch.zeros(LORA_RANK, output_size) for _, output_size in shapes)

    def forward(self, pairs):
        """Return the hidden state of each token in `pairs`, and a mask that is False at padding positions."""
        token_ids, token_type_ids = (
            nn.utils.rnn.pad_sequence([torch.tensor(pair[field_index]) for pair in pairs], batch_first=True)
            for field_index in (0, 1)
        )
        embedding_tables = [
            self.base_weights[f"embeddings.{table}_embeddings.weight"] for table in ("word", "token_type", "position")
        ]
        hidden_states = self._apply_layer_norm(
            "embeddings",
            embedding_tables[0][token_ids]
            + embedding_tables[1][token_type_ids]
            + embedding_tables[2][: token_ids.shape[1]],
        )
        hidden_states = functional.dropout(hidden_states, 0.05, self.training)
        for layer in range(LAYER_COUNT):
            hidden_states = self._apply_layer(f"encoder.layer.{layer}", hidden_states, (token_ids > 0)[:, None, None])
        return hidden_states, token_ids > 0

    def get_deltas(self):
        factors = {"down": self.down, "up": self.up}
        return {
            f"{name}.{factor_name}": factors[factor_name][index]
            for index, name in enumerate(self.matrix_names)
            for factor_name in factors
        }

    def _apply_layer(self, name, hidden_states, mask):
        query, key, value = (
            self._apply_linear(f"{name}.attention.self.{projection_name}", hidden_states)
            .unflatten(-1, (HEAD_COUNT, -1))
            .transpose(1, 2)
            for projection_name in ("query", "key", "value")
        )
        attention_output = functional.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)
        hidden_states = self._apply_layer_norm(
            f"{name}.attention.output",
            hidden_states + self._apply_linear(f"{name}.attention.output.dense", attention_output),
        )
        intermediate_states = functional.gelu(self._apply_linear(f"{name}.intermediate.dense", hidden_states))
        return self._apply_layer_norm(
            f"{name}.output", hidden_states + self._apply_linear(f"{name}.output.dense", intermediate_states)
        )

    def _apply_linear(self, name, hidden_states):
        index, flat_states = self.matrix_names.index(f"{name}.weight"), hidden_states.flatten(0, 1)
        base_output = torch.addmm(self.base_weights[f"{name}.bias"], flat_states, self.base_weights[f"{name}.weight"])
        return torch.addmm(base_output, flat_states @ self.down[index], self.up[index]).unflatten(
            0, hidden_states.shape[:2]
        )

    def _apply_layer_norm(self, name, hidden_states):
        weight, bias = (
            self.base_weights[f"{name}.LayerNorm.{parameter_name}"] for parameter_name in ("weight", "bias")
        )
        return functional.layer_norm(hidden_states, (HIDDEN_SIZE,), weight, bias, 1e-12)


def train_epoch(name, model, examples, rng, learning_rate=1e-3):
    """Train `model` for one epoch. `model` must have an `encoder` attribute, and return the loss of a batch."""
    batches = _build_batches(examples, rng)
    head_parameters = {key: value for key, value in model.named_parameters() if not key.startswith("encoder.")}
    parameter_groups = [
        {"params": model.encoder.parameters(), "lr": learning_rate},
        {"params": head_parameters.values(), "lr": 3 * learning_rate},
    ]
    optimizer = torch.optim.AdamW(parameter_groups, weight_decay=0.01, fused=True)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (0.1 * len(batches)), (1 - step / len(batches)) / 0.9)
    )
    start_time, losses = time.monotonic(), []
    for step, batch in enumerate(batches, 1):
        loss = model(batch)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 2)
        optimizer.step(), scheduler.step(), optimizer.zero_grad()
        losses.append(loss.item())
        if step % 200 == 0 or step == len(batches):
            print(
                f"{name}: {step} of {len(batches)}, loss {np.mean(losses[-200:]):.3f}, "
                f"{time.monotonic() - start_time:.0f} s"
            )


def copy_weights(model):
    return {key: value.detach().numpy().copy() for key, value in _get_trainable_parameters(model).items()}


def load_averaged_weights(model, *checkpoints):
    """Set the trainable parameters of `model` to the mean of `checkpoints`."""
    with torch.no_grad():
        for key, value in _get_trainable_parameters(model).items():
            value.copy_(torch.tensor(_average_weights(checkpoints, key)))


def save_averaged_weights(name, *checkpoints):
    """Save the mean of `checkpoints` as the float16 deltas file `name`."""
    np.savez(
        DELTAS_DIRECTORY / f"{name}.npz",
        **{key: _average_weights(checkpoints, key).astype(np.float16) for key in checkpoints[0]},
    )


def _get_trainable_parameters(model):
    """Return the deltas and the head parameters of `model` by name."""
    head_parameters = {key: value for key, value in model.named_parameters() if not key.startswith("encoder.")}
    return model.encoder.get_deltas() | head_parameters


def _average_weights(checkpoints, key):
    return np.mean([checkpoint[key] for checkpoint in checkpoints], axis=0, dtype=np.float32)


def _build_batches(examples, rng):
    """Return shuffled batches of examples with similar lengths, to minimize padding."""
    shuffled_examples, batches = rng.sample(examples, len(examples)), []
    for start in range(0, len(shuffled_examples), 100 * BATCH_SIZE):
        sorted_examples = sorted(
            shuffled_examples[start : start + 100 * BATCH_SIZE], key=lambda example: len(example.pair.ids)
        )
        batches += [
            sorted_examples[offset : offset + BATCH_SIZE] for offset in range(0, len(sorted_examples), BATCH_SIZE)
        ]
    return rng.sample(batches, len(batches))
