"""The catalog of downloadable models, and their local paths."""

import os
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

from platformdirs import user_cache_path

DEFAULT_EMBEDDER = "minilm"
CROSS_ENCODER_NAME = "judge"


@dataclass(frozen=True)
class ModelFile:
    path: str
    sha256: str | None = None


@dataclass(frozen=True)
class CatalogEntry:
    name: str
    job: str
    repo: str
    licence: str
    size_mb: int
    ram_mb: int
    tested: bool
    files: tuple[ModelFile, ...]
    revision: str = "main"
    kv_kb: int = 0
    quantization: str = "q8_0"
    """The quantization type of a model that is converted to GGUF locally."""
    good_for: str = ""

    @property
    def folder(self) -> Path:
        return get_models_directory() / self.name

    @property
    def needs_building(self) -> bool:
        return self.job == "chat" and self.files[-1].path.endswith(".safetensors")

    @property
    def path(self) -> Path:
        """The weights file. It is installed last by an atomic rename, so its existence implies a complete model."""
        return self.folder / (
            f"model-{self.quantization}.gguf" if self.needs_building else Path(self.files[-1].path).name
        )


def get_models_directory() -> Path:
    return Path(os.environ.get("EDGE_ARM_MODELS") or user_cache_path("edge-arm") / "models").expanduser()


@cache
def load_catalog() -> dict[str, CatalogEntry]:
    rows = tomllib.loads(files(__package__).joinpath("catalog.toml").read_text("utf-8"))["model"]
    return {
        row["name"]: CatalogEntry(**row | {"files": tuple(ModelFile(**file_fields) for file_fields in row["files"])})
        for row in rows
    }
