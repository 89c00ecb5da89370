"""Resolve the paths of edge-arm's data, and load and save the per-machine settings."""

import os
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import msgspec
from platformdirs import user_config_path, user_data_path

from edge_arm.errors import InputError
from edge_arm_models.catalog import DEFAULT_EMBEDDER

_SIZE_PATTERN = re.compile(r"(\d{1,15}(?:\.\d{1,9})?)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


@dataclass(frozen=True)
class Settings:
    chat_model: str | None = None
    """A catalog name, the path of a GGUF file, or "none". None until the first use."""
    embedder: str = DEFAULT_EMBEDDER
    ram: str | None = None
    theme: str = "edge-arm-dark"
    reminder_command: str | None = None
    """The command line of the program that receives each due reminder on standard input."""

    @classmethod
    def load(cls) -> Settings:
        path = get_settings_path()
        try:
            values = msgspec.toml.decode(path.read_text("utf-8-sig"), type=dict[str, str])
        except FileNotFoundError, NotADirectoryError:
            return cls()
        except msgspec.ValidationError as error:
            raise InputError(f"In {path}, every value must be text. Put it in quotes.") from error
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {path}: {error}. Correct it as UTF-8 TOML, or delete it.") from error
        defaults = asdict(cls())
        if unknown_keys := values.keys() - defaults:
            raise InputError(f"{path} has an unknown setting {min(unknown_keys)!r}. Use one of: {', '.join(defaults)}.")
        return cls(**values)

    @classmethod
    def update(cls, **values: str | None) -> Settings:
        settings = replace(cls.load(), **values)  # type: ignore[arg-type]
        path = get_settings_path()
        temporary_path = path.with_suffix(f".{os.getpid()}.new")
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            temporary_path.touch(0o600)
            temporary_path.write_bytes(
                msgspec.toml.encode({name: value for name, value in asdict(settings).items() if value})
            )
            temporary_path.replace(path)
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Set EDGE_ARM_HOME to a writable folder."
            ) from error
        return settings


def get_store_path() -> Path:
    return (_get_home_override() or user_data_path("edge-arm")) / "store"


def get_settings_path() -> Path:
    return (_get_home_override() or user_config_path("edge-arm")) / "settings.toml"


def parse_size(size: int | str) -> int:
    """Convert a number or a string such as "256MB" to bytes. 1 MB is 10^6 bytes and 1 MiB is 2^20 bytes."""
    match = _SIZE_PATTERN.fullmatch(str(size).strip())
    if not match:
        raise InputError(f"{size!r} is not a size. Write it like 256MB or 1.5GB.")
    number, prefix, binary_suffix = match.groups()
    return round(float(number) * int((1024 if binary_suffix else 1000) ** " kmgt".index((prefix or " ").lower())))


def format_size(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale * 0.9995:
            return f"{size / scale:{'.3g' if size < scale * 999 else ',.0f'}} {unit}"
    return f"{size:.0f} B"


def _get_home_override() -> Path | None:
    directory = os.environ.get("EDGE_ARM_HOME")
    return expand_path(directory) if directory else None


def expand_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111  (Path.expanduser raises on ~name for an unknown user)
