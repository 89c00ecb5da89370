"""The embedder used by search, loaded lazily on the first text."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from edge_arm import models
from edge_arm.errors import StoreError
from edge_arm.scoring.gam_rag import Vector
from edge_arm.settings import Settings
from edge_arm.storage.queries import memories
from edge_arm.storage.store import Store
from edge_arm_models.catalog import DEFAULT_EMBEDDER

if TYPE_CHECKING:
    from edge_arm_models.embedder import Embedder

ADAPTER_PATH = Path(__file__).with_name("adapter.npy")
_DEFAULT_WIDTH = 384


class Embedding:
    def __init__(self, store: Store, progress: models.Progress, on_load: Callable[[Embedder], None]) -> None:
        """`on_load` is called before the embedder's first use, to update the stored vectors."""
        self._store, self._progress, self._on_load = store, progress, on_load
        self._embedder: Embedder | None = None
        self.is_default = True

    @property
    def is_loaded(self) -> bool:
        return self._embedder is not None

    def load_embedder(self) -> Embedder:
        if not self._embedder:
            name = Settings.load().embedder
            embedder = models.load_embedder(name, self._progress)
            self._on_load(embedder)
            self._embedder, self.is_default = embedder, name == DEFAULT_EMBEDDER
        return self._embedder

    def get_width(self) -> int:
        """Return the dimension count of the embedder, or of the stored vectors until it is loaded."""
        return self._embedder.width if self._embedder else self._stored_width

    def embed_texts(self, texts: Sequence[str]) -> Vector:
        return self.load_embedder().embed(texts) if texts else np.empty((0, self.get_width()), np.float32)

    def apply_answer_adapter(self, question_vector: Vector) -> Vector:
        """Shift `question_vector` toward the embeddings of its answers. Applies only to the default embedder."""
        return question_vector + question_vector @ self._adapter if self.is_default else question_vector

    def check_embedder_identity(self, store: Store) -> None:
        if self._embedder and store.meta.embedder != self._embedder.identity:
            raise StoreError("Another process changed this store's embedder. Start edge-arm again.")

    @cached_property
    def _stored_width(self) -> int:
        return memories.get_vector_width(self._store) or _DEFAULT_WIDTH

    @cached_property
    def _adapter(self) -> Vector:
        return np.asarray(np.load(ADAPTER_PATH), np.float32)
