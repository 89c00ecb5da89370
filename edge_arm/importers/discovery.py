"""Find the importable files under a user-supplied path."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from edge_arm.importers import formats
from edge_arm.importers.formats import claude
from edge_arm.importers.formats import file_names as file_name_rules
from edge_arm.importers.formats.base import FileParseError, InputFile


def iter_importable_files(root: Path, excluded_directories: Collection[Path]) -> Iterator[Path | FileParseError]:
    """Yield `root` if it is a file, otherwise the files under it and outside `excluded_directories`.

    Each skipped path is yielded as a FileParseError with the reason.
    """
    if not os.path.isdir(root):  # noqa: PTH112  (Path.is_dir raises for an inaccessible path)
        yield from _find_manifest_archives(root) or [root]
        return
    files, skip_errors = _list_files(root, excluded_directories)
    yield from skip_errors
    for relative_path in formats.select_importable_paths(path.relative_to(root) for path in files):
        path, suffix = root / relative_path, relative_path.suffix.lower()
        if suffix not in formats.PARSERS_BY_SUFFIX:
            yield formats.build_unsupported_error(suffix, str(path))
        # Archives that exist are yielded in their own iteration.
        elif archives := _find_manifest_archives(path):
            yield from (archive for archive in archives if isinstance(archive, FileParseError))
        else:
            yield path


def _list_files(root: Path, excluded_directories: Collection[Path]) -> tuple[list[Path], list[FileParseError]]:
    """Return the files under `root`, and an error for each unreadable or symlinked directory."""
    files: list[Path] = []
    skip_errors: list[FileParseError] = []

    def is_excluded_directory(directory: Path) -> bool:
        return any(map(directory.is_relative_to, excluded_directories))

    def record_error(error: OSError) -> None:
        skip_errors.append(FileParseError(f"{error.strerror}. Check that you may read it", str(error.filename)))

    for parent, directory_names, file_names in os.walk(root, onerror=record_error):
        if is_excluded_directory(Path(parent)):
            directory_names.clear()
            continue
        directory_names[:] = sorted(name for name in directory_names if not file_name_rules.is_hidden(name))
        files += (Path(parent, name) for name in file_names)
        for link in filter(os.path.islink, (Path(parent, name) for name in directory_names)):
            # A symlink can point outside `root`, so it is followed only when passed explicitly.
            if not link.resolve().is_relative_to(root.resolve()) and not is_excluded_directory(link.resolve()):
                skip_errors.append(
                    FileParseError("it is a link to another folder. Import it by its own name", str(link))
                )
    return files, skip_errors


def _find_manifest_archives(path: Path) -> list[Path | FileParseError]:
    """Return the archives listed in the Claude export manifest at `path`; empty for other files."""
    archive_names: list[str] = []
    with suppress(OSError):  # The error is reported when the file is parsed.
        if file_name_rules.is_manifest(path.name) and path.is_file():
            with path.open("rb") as stream:
                archive_names = claude.parse_archive_names(InputFile(str(path), stream))
    reason = f"it is listed in {path.name}, but is not in its folder. Download it by the link there"
    archives = (path.parent / name for name in formats.select_importable_paths(map(Path, archive_names)))
    return [archive if os.path.lexists(archive) else FileParseError(reason, str(archive)) for archive in archives]
