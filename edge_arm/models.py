"""Select, download and load models. The network is used only for a model that is not installed."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from edge_arm.errors import InputError, ModelError
from edge_arm.progress import Progress, ignore_progress
from edge_arm.settings import Settings, expand_path, get_settings_path, parse_size
from edge_arm_models import hardware
from edge_arm_models.catalog import CROSS_ENCODER_NAME, DEFAULT_EMBEDDER, load_catalog
from edge_arm_models.errors import ModelBackendError

if TYPE_CHECKING:
    from edge_arm_models.chat.llama import ChatModel
    from edge_arm_models.embedder import Embedder
    from edge_arm_models.encoder import Encoder

__all__ = ["NO_MODEL", "ModelInfo", "Progress", "available", "limit_ram", "pull", "use"]

NO_MODEL = "none"
_BASE_CONTEXT_TOKENS = 2048
_CONTEXT_TOKEN_OPTIONS = (4096, _BASE_CONTEXT_TOKENS, 1024)
_APP_RAM_MB = 300
_encoder_cache: dict[str, Encoder] = {}


@dataclass(frozen=True)
class ModelInfo:
    name: str
    job: str
    licence: str
    size_mb: int
    ram_mb: int
    tested: bool
    installed: bool
    chosen: bool


def available() -> list[ModelInfo]:
    settings = Settings.load()
    selected_names = (settings.chat_model, settings.embedder)
    model_infos = [
        ModelInfo(
            entry.name,
            entry.job,
            entry.licence,
            entry.size_mb,
            entry.ram_mb,
            entry.tested,
            entry.path.exists(),
            entry.name in (*selected_names, CROSS_ENCODER_NAME),
        )
        for entry in load_catalog().values()
    ]
    for model_type, name in zip(("chat", "embed"), selected_names, strict=True):
        if name and name != NO_MODEL and name not in load_catalog():
            size_mb = Path(name).stat().st_size // 10**6 if Path(name).exists() else 0
            model_infos.append(
                ModelInfo(
                    name, model_type, "its own", size_mb, _estimate_ram_mb(size_mb), False, Path(name).exists(), True
                )
            )
    return model_infos


def pull(name: str, progress: Progress = ignore_progress, *, again: bool = False) -> Path:
    """Download the catalog entry `name` and return its weights path. `again` replaces a corrupt copy."""
    if name not in load_catalog():
        raise InputError(f"There is no model called {name!r}. Choose from: {', '.join(load_catalog())}.")
    if load_catalog()[name].path.exists() and not again:
        return load_catalog()[name].path
    from edge_arm_models import download

    with convert_model_errors():
        return download.download_model(load_catalog()[name], progress, force=again)


def use(name: str, progress: Progress = ignore_progress) -> None:
    """Select `name`: a catalog entry, a GGUF file, an ONNX embedder file, or "none".

    The setting is saved only if the model loads.
    """
    if name != NO_MODEL and name not in load_catalog():
        path = expand_path(name)
        if not os.path.isfile(path):  # noqa: PTH113  (os.path.isfile never raises)
            raise InputError(
                f"{name!r} is neither a file nor a model's name. Choose from: {', '.join(load_catalog())}."
            )
        name = str(path.resolve())
    entry = load_catalog().get(name)
    if name == CROSS_ENCODER_NAME:
        load_cross_encoder(progress)
        return
    if entry.job == "embed" if entry else name.lower().endswith(".onnx"):
        load_embedder(name, progress)
        Settings.update(embedder=name)
        return
    if name != NO_MODEL:
        select_context_size(name, _get_ram_limit_mb())
        if entry:
            pull(name, progress)
        load_chat_model(name).close()
    Settings.update(chat_model=name)


def limit_ram(size: str | None) -> None:
    """Set the application's RAM limit, or reset it if `size` is None.

    A selected chat model that exceeds the limit is deselected, so that another is selected automatically.
    """
    ram_limit_mb = _get_default_ram_limit_mb() if size is None else parse_size(size) // 10**6
    if ram_limit_mb < _APP_RAM_MB:
        raise InputError(f"edge-arm needs {_APP_RAM_MB} MB of RAM even with no chat model. Allow at least that.")
    name = Settings.update(ram=size).chat_model
    if name and _is_too_large(name, ram_limit_mb):
        Settings.update(chat_model=None)


def is_installed(name: str) -> bool:
    """Return whether the weights exist. `name` is a catalog name or the path of a weights file."""
    return (load_catalog()[name].path if name in load_catalog() else Path(name)).is_file()


def load_embedder(name: str, progress: Progress = ignore_progress) -> Embedder:
    path = pull(name, progress) if name in load_catalog() else Path(name)
    if not path.is_file():
        raise ModelError(f"The embedder {path} is missing. {_format_remedy(name)}")
    return _load_cached_embedder(path, path.stat().st_mtime_ns, _format_remedy(name))


@lru_cache(maxsize=2)
def _load_cached_embedder(path: Path, _mtime_ns: int, remedy: str) -> Embedder:
    """Load an embedder that is shared by all banks in the process."""
    from edge_arm_models.embedder import Embedder

    with convert_model_errors():
        return Embedder(path, remedy)


def load_parser_encoder() -> Encoder:
    return _load_cached_encoder("reader", lambda: pull(DEFAULT_EMBEDDER))


def load_cross_encoder(progress: Progress = ignore_progress, deltas_name: str = CROSS_ENCODER_NAME) -> Encoder:
    try:
        return _load_cached_encoder(deltas_name, lambda: pull(CROSS_ENCODER_NAME, progress))
    except ModelError as error:
        raise ModelError(
            f"The judge could not be "
            f"{'built' if load_catalog()[CROSS_ENCODER_NAME].path.exists() else 'fetched'}, so nothing is "
            f"replaced and answers are only the nearest memories. {_format_remedy(CROSS_ENCODER_NAME)}"
        ) from error


def _load_cached_encoder(name: str, get_base_path: Callable[[], Path]) -> Encoder:
    """Load an encoder that is shared by all banks in the process."""
    if name not in _encoder_cache:
        from edge_arm_models.encoder import Encoder

        with convert_model_errors():
            _encoder_cache[name] = Encoder(name, load_embedder(DEFAULT_EMBEDDER), get_base_path)
    return _encoder_cache[name]


def select_chat_model(progress: Progress = ignore_progress) -> str:
    """Return the configured chat model, or select one if none is set or it exceeds the RAM limit.

    The selection is the best tested catalog entry that fits and can be loaded. A fallback is not saved, so that the
    next start retries the preferred model.
    """
    name, ram_limit_mb = Settings.load().chat_model, _get_ram_limit_mb()
    if name and not _is_too_large(name, ram_limit_mb):
        return name
    tested_entries = [entry for entry in load_catalog().values() if entry.job == "chat" and entry.tested]
    candidates = [entry for entry in tested_entries if entry.ram_mb <= ram_limit_mb]
    if not candidates:
        raise ModelError(
            f"No chat model fits in {ram_limit_mb} MB of RAM. Raise it with `edge-arm config ram SIZE`, "
            "or go without one: `edge-arm models use none`."
        )
    # Prefer a model that is installed or was attempted before, but try the weakest model last.
    candidates.sort(key=lambda entry: not entry.folder.exists() or entry is tested_entries[-1])
    for entry in candidates:
        selection_notice = f"Choosing {entry.name} ({entry.size_mb} MB, {entry.licence}) for {ram_limit_mb} MB of RAM."
        progress(f"{selection_notice} It is good for {entry.good_for}.", 0, 0)
        try:
            pull(entry.name, progress)
            load_chat_model(entry.name).close()
        except ModelError as error:
            if entry is candidates[-1]:
                raise
            progress(f"{str(error).rsplit('. ', 1)[0]}. Trying the next, until the next start.", 0, 0)
        else:
            break
    if entry is candidates[0]:
        Settings.update(chat_model=entry.name)
    return entry.name


def load_chat_model(name: str) -> ChatModel:
    path = load_catalog()[name].path if name in load_catalog() else Path(name)
    if not path.is_file():
        raise ModelError(f"The chat model {path} is missing. {_format_remedy(name)}")
    context_size = select_context_size(name, _get_ram_limit_mb())
    try:
        from edge_arm_models.chat.llama import ChatModel
    except (ImportError, OSError, RuntimeError) as error:
        raise ModelError(f"llama.cpp cannot be loaded ({error}). Run `edge-arm doctor`.") from error
    with convert_model_errors():
        return ChatModel(path, context_size, _format_remedy(name))


def select_context_size(name: str, ram_limit_mb: int) -> int:
    """Return the largest context size, in tokens, at which the model `name` fits in `ram_limit_mb`."""
    entry = load_catalog().get(name)
    base_ram_mb, kv_kb = (
        (entry.ram_mb, entry.kv_kb) if entry else (_estimate_ram_mb(Path(name).stat().st_size // 10**6), 150)
    )
    for context_size in _CONTEXT_TOKEN_OPTIONS:
        required_ram_mb = base_ram_mb + (context_size - _BASE_CONTEXT_TOKENS) * kv_kb // 1000
        if required_ram_mb <= ram_limit_mb:
            return context_size
    raise ModelError(
        f"{name} needs about {required_ram_mb} MB of RAM and {ram_limit_mb} MB is allowed. "
        "Choose a smaller one with `edge-arm models use`, or raise the limit with `edge-arm config ram SIZE`."
    )


@contextmanager
def convert_model_errors() -> Iterator[None]:
    try:
        yield
    except ModelBackendError as error:
        raise ModelError(str(error)) from error


def _is_too_large(name: str, ram_limit_mb: int) -> bool:
    """Return whether the catalog entry `name` exceeds `ram_limit_mb`. Always False for a user's file."""
    try:
        if name in load_catalog():
            select_context_size(name, ram_limit_mb)
    except ModelError:
        return True
    return False


def _get_ram_limit_mb() -> int:
    ram_setting = Settings.load().ram
    try:
        return (
            parse_size(ram_setting) // 10**6 if ram_setting and ram_setting != "auto" else _get_default_ram_limit_mb()
        )
    except InputError as error:
        raise ModelError(
            f"In {get_settings_path()}, ram is not a size. Set it with `edge-arm config ram SIZE`."
        ) from error


def _get_default_ram_limit_mb() -> int:
    return hardware.get_total_ram_mb() * 3 // 4


def _estimate_ram_mb(size_mb: int) -> int:
    return _APP_RAM_MB + size_mb * 3 // 2 + 200


def _format_remedy(name: str) -> str:
    if name in load_catalog():
        return f"Run `edge-arm models pull --again {name}`."
    return "Put the file back, or choose another with `edge-arm models use`."
