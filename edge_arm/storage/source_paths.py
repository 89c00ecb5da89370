"""Mask erased values in names and paths, and match a masked path to its file on disk."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from edge_arm.storage.rows import SourceRow
from edge_arm.text.sentences import Span
from edge_arm.text.spans import replace_spans

MASK_CHARACTER = "•"
EXCLUSION_SEPARATOR = "/**/"
"""In a watched directory entry, separates the directory from an exclusion pattern."""


def mask_label(label: str, spans: Iterable[Span]) -> str:
    return replace_spans(label, spans, lambda value: re.sub("[^/]", MASK_CHARACTER, value))


def matches_mask(mask: str, path: str) -> bool:
    return len(mask) == len(path) and all(
        mask_character in (MASK_CHARACTER, path_character)
        for mask_character, path_character in zip(mask, path, strict=True)
    )


def expand_masked_path(mask: str) -> list[Path]:
    """Return the files or directories on disk that match `mask`. An unmasked path is returned unchanged."""
    if MASK_CHARACTER not in mask:
        return [Path(mask)]
    return sorted(map(Path, glob.glob(glob.escape(mask).replace(MASK_CHARACTER, "?"))))  # noqa: PTH207  (the pattern is absolute)


def resolve_source_file(source: SourceRow) -> Path | None:
    """Return the path of `source`, or None if the path is masked and does not match exactly one file."""
    paths = expand_masked_path(source.path)
    if len(paths) > 1:
        paths = [path for path in paths if path.is_file() and get_file_version(path) == source.version]
    return paths[0] if len(paths) == 1 else None


def get_file_version(path: str | Path) -> tuple[int, int]:
    stat = Path(path).stat()
    return stat.st_size, stat.st_mtime_ns
