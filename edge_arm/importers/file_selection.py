"""Select the files of an import, and match renamed files to their existing sources."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from edge_arm.importers.discovery import iter_importable_files
from edge_arm.importers.exclusions import build_exclusion, is_excluded
from edge_arm.importers.formats.base import FileParseError
from edge_arm.records import ImportReport, Skip
from edge_arm.settings import expand_path
from edge_arm.storage import source_paths
from edge_arm.storage.rows import SourceRow
from edge_arm.storage.store import Store
from edge_arm.validation import replace_surrogates

FileVersion = tuple[int, int]


class FileSelection:
    def __init__(
        self,
        store: Store,
        report: ImportReport,
        known_sources: dict[str, SourceRow],
        paths: Iterable[str | os.PathLike[str]],
        exclude_patterns: Sequence[str] | None,
        *,
        is_sync: bool,
    ) -> None:
        """Collect the files under `paths`.

        Skipped paths are added to `report`, and files imported under another name are added to `known_sources`.
        """
        self._store, self._report, self._known_sources = store, report, known_sources
        self._roots = roots = list(self._resolve_paths(paths))
        self.explicit_paths = set() if is_sync else set(roots)
        self._new_exclusions = [
            build_exclusion(root, pattern)
            for root in filter(os.path.isdir, roots)
            for pattern in exclude_patterns or ()
            if pattern
        ]
        self._replaced_exclusion_prefixes = tuple(
            f"{root}{source_paths.EXCLUSION_SEPARATOR}" for root in roots if exclude_patterns is not None
        )
        self._exclusions = [*self._new_exclusions, *filter(self.is_still_watched, store.meta.watched_directories)]
        self.files = dict(pair for path in roots for pair in self._iter_file_versions(path))
        self._match_masked_sources(self.files)
        self._detect_renames(self.files)

    def get_watch_entries(self) -> list[str]:
        """Return the explicitly passed directories that contain files, followed by their exclusions."""
        parent_directories = {directory for file in self.files for directory in file.parents}
        return [
            *(str(path) for path in self._roots if path in parent_directories and path in self.explicit_paths),
            *self._new_exclusions,
        ]

    def is_still_watched(self, entry: str) -> bool:
        """Return False if `entry` is a previous exclusion of a directory that has new exclusions."""
        return not entry.startswith(self._replaced_exclusion_prefixes)

    def _resolve_paths(self, paths: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
        for path in paths:
            try:
                yield expand_path(path).resolve()
            except OSError, RuntimeError, ValueError:
                self._report_skip(
                    replace_surrogates(os.fspath(path)), FileParseError("the path leads nowhere. Check it")
                )

    def _iter_file_versions(self, root: Path) -> Iterator[tuple[Path, FileVersion]]:
        for path in iter_importable_files(root, (self._store.path, *self._store.backups.list_directories())):
            location = Path(path.location) if isinstance(path, FileParseError) else path
            if location not in self.explicit_paths and is_excluded(location, self._exclusions):
                self._report.excluded += 1
                continue
            if isinstance(path, FileParseError):
                self._report.skipped.append(Skip(replace_surrogates(path.location), path.reason))
                continue
            try:
                if replace_surrogates(str(path)) != str(path):
                    self._report_skip(
                        replace_surrogates(str(path)), FileParseError("its name is not in UTF-8. Rename it")
                    )
                elif path.exists() and not path.is_file():
                    self._report_skip(str(path), FileParseError("it is not a regular file. Pipe it in, and import -"))
                else:
                    yield path, source_paths.get_file_version(path)
            except OSError as error:
                self._report_skip(str(path), FileParseError(f"{error.strerror}. Check the path"))

    def _match_masked_sources(self, files: dict[Path, FileVersion]) -> None:
        """Match `files` to sources whose paths were masked by a purge. Those sources keep the masked path."""
        for source in [row for path, row in self._known_sources.items() if source_paths.MASK_CHARACTER in path]:
            matching_paths = [
                path
                for path in files
                if str(path) not in self._known_sources and source_paths.matches_mask(source.path, str(path))
            ]
            matching_paths = [path for path in matching_paths if files[path] == source.version] or matching_paths
            if len(matching_paths) == 1:
                self._known_sources[str(matching_paths[0])] = source
            for path in matching_paths if len(matching_paths) > 1 else ():
                if path not in self.explicit_paths:
                    del files[path]
                    self._report_skip(
                        str(path), FileParseError("it may be the file whose name was erased. Import it by its name")
                    )

    def _detect_renames(self, files: dict[Path, FileVersion]) -> None:
        """Treat a new file with the size and modification time of a missing source as its rename."""
        new_paths = [path for path in files if str(path) not in self._known_sources]
        version_counts = Counter(files[path] for path in new_paths)
        candidate_sources = (
            row for row in self._known_sources.values() if version_counts[row.version] == 1 and not row.offsets
        )
        missing_sources = {
            row.version: row
            for row in candidate_sources
            if source_paths.MASK_CHARACTER not in row.path and not os.path.lexists(row.path)
        }
        for path in (path for path in new_paths if files[path] in missing_sources):
            renamed_source = missing_sources[files[path]]
            self._known_sources[str(path)] = replace(
                renamed_source, path=str(path), is_complete=False, imported_count=0
            )
            self._report.skipped = [skip for skip in self._report.skipped if skip.where != renamed_source.path]

    def _report_skip(self, path: str, error: FileParseError) -> None:
        self._report.skipped.append(Skip(path, error.reason))
