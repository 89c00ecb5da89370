"""Exclusion patterns for directory imports, stored with the watched directories as DIR/**/PATTERN."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from edge_arm.storage.source_paths import EXCLUSION_SEPARATOR, MASK_CHARACTER


def build_exclusion(directory: Path, pattern: str) -> str:
    return f"{directory}{EXCLUSION_SEPARATOR}{pattern.removeprefix('./').removeprefix(f'{directory}/').strip('/')}"


def is_excluded(path: Path, exclusions: Iterable[str]) -> bool:
    """Return whether a pattern in `exclusions` matches consecutive components of `path`, ignoring case."""
    normalized_path = str(path).casefold()
    for directory, separator, pattern in (
        exclusion.casefold().replace(MASK_CHARACTER, "?").partition(EXCLUSION_SEPARATOR) for exclusion in exclusions
    ):
        if separator and fnmatchcase(normalized_path[: len(directory) + 1], directory.replace("[", "[[]") + "/"):
            parts = normalized_path[len(directory) + 1 :].split("/")
            subpaths = ("/".join(parts[start:end]) for end in range(len(parts) + 1) for start in range(end))
            if any(subpath == pattern or fnmatchcase(subpath, pattern) for subpath in subpaths):
                return True
    return False
