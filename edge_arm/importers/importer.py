"""Import each selected file that is new or modified."""

import io
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

from edge_arm.errors import BudgetError, InputError
from edge_arm.importers import formats
from edge_arm.importers.batch_writer import MAX_LISTED_PER_FILE, ConcurrentPurgeError, ImportBatchWriter
from edge_arm.importers.file_selection import FileSelection, FileVersion
from edge_arm.importers.formats.base import (
    ChatMessage,
    Document,
    ExportRecord,
    FileParseError,
    ImportRemark,
    InputFile,
    ParsedItem,
    ParseHints,
)
from edge_arm.importers.native_export import import_native_export
from edge_arm.importers.reassignment import MessageReassignment
from edge_arm.importers.rollback import roll_back_import
from edge_arm.maintenance.eviction import commit_within_budget, get_available_import_bytes
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.progress import Progress
from edge_arm.records import ImportReport, Skip
from edge_arm.retrieval.embedding import Embedding
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.storage import source_paths
from edge_arm.storage.clock import Clock
from edge_arm.storage.fingerprints import compute_path_fingerprint
from edge_arm.storage.rows import STDIN_PATH, MemoryRow, SourceRow
from edge_arm.storage.store import Store
from edge_arm.text.tokens import normalize_text
from edge_arm.validation import MAX_LABEL_CHARS, replace_surrogates

MAX_FILE_BYTES = 20_000_000_000
MAX_STREAM_BYTES = 200_000_000

_HINT_CHOICES = {
    "The order of dates": ("dmy", "mdy"),
    "The decimal sign": ("point", "comma"),
    "The sign of spending": ("negative", "positive"),
}
_PARSER_VERSION = 2
_SUFFIXES_CHANGED_SINCE_VERSION_1 = (".md", ".markdown", ".txt", ".csv", ".tsv", ".pdf")

ImportInput = str | os.PathLike[str] | IO[bytes]


@dataclass(frozen=True)
class ImportOptions:
    progress: Progress
    owner_name: str | None = None
    hints: ParseHints = ParseHints()  # noqa: RUF009  (an immutable tuple)
    exclude_patterns: Sequence[str] | None = None
    """None keeps the patterns previously set for the imported directories."""
    dry_run: bool = False
    is_sync: bool = False


class Importer:
    def __init__(
        self,
        store: Store,
        index_manager: IndexManager,
        embedding: Embedding,
        clock: Clock,
        cross_encoder: CrossEncoder,
        options: ImportOptions,
    ) -> None:
        self._store, self._index_manager, self._embedding, self._clock = store, index_manager, embedding, clock
        self._cross_encoder = cross_encoder
        self._options = options

    def import_paths(self, paths: Sequence[ImportInput]) -> ImportReport:
        for (hint_label, choices), hint_value in zip(_HINT_CHOICES.items(), self._options.hints, strict=True):
            if hint_value not in (None, *choices):
                raise InputError(f"{hint_label} cannot be {hint_value!r}. Choose {' or '.join(choices)}.")
        # An empty path, as from an unset shell variable, would resolve to the current directory.
        if "" in paths:
            raise InputError("A path is empty, so nothing was imported. Name a file or a folder.")
        file_paths = [path for path in paths if isinstance(path, str | os.PathLike)]
        stream_contents = [
            stream.read(MAX_STREAM_BYTES + 1) for stream in paths if not isinstance(stream, str | os.PathLike)
        ]
        report = self._import_with_retry(file_paths, stream_contents)
        if paths and not (report.files or report.unchanged or report.left_out):
            first_skip = (
                report.skipped[0] if report.skipped else Skip(str(paths[0]), "it holds no file that can be imported")
            )
            count_suffix = f" ({len(report.skipped) - 1} more skipped)" if len(report.skipped) > 1 else ""
            raise InputError(f"Nothing could be imported{count_suffix}. {first_skip.where}: {first_skip.why}.")
        return report

    def sync_sources(self, selected_paths: Collection[str] | None = None) -> ImportReport:
        """Import changed known files and new files in watched directories, or only `selected_paths` if given."""
        sources = [
            row
            for row in self._store.get_rows(SourceRow)
            if row.path != STDIN_PATH and not (row.offsets or row.is_undone)
        ]
        directories = [
            path
            for masked_path in self._store.meta.watched_directories
            for path in source_paths.expand_masked_path(masked_path)
        ]
        files = [
            path
            for row in sources
            if (selected_paths is None or row.path in selected_paths)
            and (path := source_paths.resolve_source_file(row))
        ]
        return self._import_with_retry(
            [*filter(Path.is_dir, directories if selected_paths is None else ()), *files], []
        )

    def _import_with_retry(self, paths: Sequence[str | os.PathLike[str]], stream_contents: list[bytes]) -> ImportReport:
        while True:
            with suppress(ConcurrentPurgeError):  # The import resumes with the new tombstones.
                self._reset_state()
                return self._import_inputs(paths, stream_contents)

    def _reset_state(self) -> None:
        self._report, dry_run = ImportReport(), self._options.dry_run
        self._batch_writer = ImportBatchWriter(
            self._store,
            self._index_manager,
            self._embedding,
            self._clock,
            self._cross_encoder,
            self._report,
            dry_run=dry_run,
        )
        sources, self._unfinished_run_id = self._store.get_rows(SourceRow), self._store.meta.unfinished_import
        self._known_sources = {row.path: row for row in sources if row.path != STDIN_PATH}
        self._run_id = max((row.import_run for row in sources), default=0) + 1
        self._processed_bytes = self._total_bytes = 0

    def _import_inputs(self, paths: Iterable[str | os.PathLike[str]], stream_contents: list[bytes]) -> ImportReport:
        self._file_selection = file_selection = FileSelection(
            self._store,
            self._report,
            self._known_sources,
            paths,
            self._options.exclude_patterns,
            is_sync=self._options.is_sync,
        )
        files = file_selection.files
        if any(
            row.import_run == self._unfinished_run_id and Path(path) in files
            for path, row in self._known_sources.items()
        ):
            # A resumed import keeps its run id, so a single undo reverts it.
            self._run_id = self._unfinished_run_id
        self._total_bytes = sum(size for size, _ in files.values()) + sum(map(len, stream_contents))
        for data in stream_contents:
            self._import_stream(data)
            self._processed_bytes += len(data)
        for path, version in files.items():
            self._import_file(path, version)
            self._processed_bytes += version[0]
        self._batch_writer.finish_import(file_selection.get_watch_entries(), file_selection.is_still_watched)
        self._options.progress("Importing", self._total_bytes or 1, self._total_bytes or 1)
        return self._report

    def _import_stream(self, data: bytes) -> None:
        if len(data) > MAX_STREAM_BYTES:
            self._report_skip(
                STDIN_PATH,
                FileParseError(f"it is over {MAX_STREAM_BYTES // 10**6} MB. Save it as a file and import that"),
            )
        else:
            self._import_source(
                self._build_source_row(STDIN_PATH, None, (len(data), 0)), io.BytesIO(data), is_explicit=True
            )

    def _import_file(self, path: Path, version: FileVersion) -> None:
        known_source, is_explicit = self._known_sources.get(str(path)), path in self._file_selection.explicit_paths
        source = self._build_source_row(str(path), known_source, version)
        try:
            if version[0] > MAX_FILE_BYTES:
                raise FileParseError(f"it is over {MAX_FILE_BYTES // 10**9} GB. Split it")
            if known_source and known_source.is_undone and not is_explicit:
                if not self._options.is_sync:
                    raise FileParseError("it was taken out before. Import it by its own name to have it again")
                return
            needs_reassignment = bool(
                known_source and not self._options.dry_run and _needs_reassignment(known_source, source)
            )
            if (
                known_source
                and known_source.version == version
                and not (needs_reassignment or _needs_reparse(known_source, source))
                and self._skip_unchanged_file(known_source)
            ):
                return
            with path.open("rb") as stream:
                if known_source and needs_reassignment:
                    self._reassign_messages(known_source, source, stream)
                self._import_source(source, stream, is_explicit=is_explicit)
        except FileParseError as error:
            self._report_skip(str(path), error)
        except OSError as error:
            self._report_skip(str(path), FileParseError(f"{error.strerror}. Check that you may read it"))

    def _skip_unchanged_file(self, known_source: SourceRow) -> bool:
        """Report an unchanged file as fully imported or still over budget, and return whether it was skipped."""
        if known_source.required_bytes > max(get_available_import_bytes(self._store), 0):
            self._batch_writer.report_over_budget(known_source)
            return True
        if known_source.is_complete and not known_source.required_bytes:
            self._report.unchanged += 1
            return True
        return False

    def _build_source_row(self, path: str, known_source: SourceRow | None, version: FileVersion) -> SourceRow:
        """Return the source row for the current import of `path`."""
        if not known_source or (known_source.offsets and known_source.version != version):
            known_source = SourceRow(id=0, path=path, version=version, import_run=self._run_id)
        return replace(
            known_source,
            version=version,
            imported_count=known_source.imported_count
            if known_source.version == version and not known_source.is_complete
            else 0,
            is_complete=False,
            is_undone=False,
            import_run=self._run_id if known_source.is_undone else known_source.import_run,
            path_fingerprint=compute_path_fingerprint(path),
            user_name=self._options.owner_name or known_source.user_name,
            date_order=self._options.hints.dates or known_source.date_order,
            decimal_separator=self._options.hints.decimal or known_source.decimal_separator,
            spending_sign=self._options.hints.spending or known_source.spending_sign,
            format=_PARSER_VERSION,
        )

    def _reassign_messages(self, known_source: SourceRow, source: SourceRow, stream: IO[bytes]) -> None:
        old_messages, new_messages = (
            (item for item in self._parse_items(row, stream) if isinstance(item, ChatMessage))
            for row in (known_source, source)
        )
        reassignment = MessageReassignment(old_messages, new_messages)
        with self._store.transaction() as batch:
            changed_ids = reassignment.apply_to_source(self._store, batch, known_source)
            batch.add_rows(
                replace(
                    known_source,
                    user_name=source.user_name,
                    date_order=source.date_order,
                    is_complete=False,
                    imported_count=0,
                )
            )
            commit_within_budget(self._store, self._clock, batch)
        self._batch_writer.supersession_detector.recheck_supersessions(self._store.get_rows(MemoryRow, changed_ids))

    def _import_source(self, source: SourceRow, stream: IO[bytes], *, is_explicit: bool) -> None:
        def report_progress() -> None:
            total_bytes = self._total_bytes or 1
            self._options.progress(
                "Importing", min(self._processed_bytes + stream.tell(), total_bytes - 1), total_bytes
            )

        item_count, skip_count = 0, 0
        try:
            erasure_mask = self._batch_writer.tombstone_filter.build_erasure_mask(
                source, lambda: self._parse_items(source, stream), self._clock.get_trace_timestamp()
            )
            file, items = (
                self._batch_writer.begin_file(source, erasure_mask, is_explicit=is_explicit),
                self._parse_items(source, stream),
            )
            for item in items:
                if isinstance(item, ExportRecord):
                    self._import_export(source, chain([item], items), report_progress)
                    return
                if isinstance(item, ChatMessage | Document):
                    item_count += self._batch_writer.add_item(item)
                    report_progress()
                elif isinstance(item, ImportRemark):
                    self._batch_writer.add_remark(item.text)
                elif (skip_count := skip_count + 1) <= MAX_LISTED_PER_FILE:
                    self._report_skip(source.path, item)
                if file.is_over_budget:
                    return
        except FileParseError as error:
            self._report_skip(source.path, error)
            self._report.files += bool(item_count)
            return
        if skip_count > MAX_LISTED_PER_FILE:
            self._report_skip(
                source.path, FileParseError(f"{skip_count - MAX_LISTED_PER_FILE} more parts could not be read")
            )
        if item_count or (source.id and not skip_count):
            self._batch_writer.end_file()
        elif not skip_count:
            self._report_skip(
                source.path, FileParseError("nothing in it can be imported" if source.version[0] else "it is empty")
            )

    def _import_export(
        self, source: SourceRow, records: Iterator[ParsedItem], report_progress: Callable[[], None]
    ) -> None:
        report, initial_added_count, initial_merged_count = self._report, self._report.added, self._report.merged
        if self._options.is_sync and not (source.id and source.required_bytes):
            raise FileParseError("it is edge-arm's own export. Import it by its name if you want it")
        available_bytes = get_available_import_bytes(self._store)
        try:
            embedder, dry_run = self._embedding.load_embedder(), self._options.dry_run
            import_native_export(self._store, self._clock, embedder, source, records, report, dry_run, report_progress)
            report.files += 1
        except FileParseError as error:
            self._report_skip(source.path, error)
            report.files += report.added + report.merged > initial_added_count + initial_merged_count
        except BudgetError:
            report.added = initial_added_count
            self._roll_back_export(source, available_bytes)

    def _roll_back_export(self, source: SourceRow, available_bytes: int) -> None:
        with self._store.transaction(), self._batch_writer.tombstone_filter.ignore_local_erasures():
            sources = self._store.get_rows(SourceRow)
            unfinished_sources = [
                row for row in sources if row.path == source.path and row.offsets and not row.is_complete
            ]
            roll_back_import(
                self._store,
                self._clock,
                unfinished_sources[-1] if unfinished_sources else source,
                available_bytes,
                keep_source=True,
            )
        self._batch_writer.report_over_budget(source)

    def _parse_items(self, source: SourceRow, stream: IO[bytes]) -> Iterator[ParsedItem]:
        name, hints = (
            "" if source.path == STDIN_PATH else source.path,
            ParseHints(source.date_order, source.decimal_separator, source.spending_sign),
        )
        was_erased = partial(self._batch_writer.tombstone_filter.was_line_erased, source.path)
        is_explicit = source.path == STDIN_PATH or Path(source.path) in self._file_selection.explicit_paths
        allows_own_exports = is_explicit and not self._batch_writer.tombstone_filter.erasure_count
        file = InputFile(name, stream, hints, was_erased=was_erased, allows_own_exports=allows_own_exports)
        return _normalize_items(formats.parse_file(file), source)

    def _report_skip(self, path: str, error: FileParseError) -> None:
        self._report.skipped.append(Skip(error.prefix_location(path).location, error.reason))


def _normalize_items(items: Iterator[ParsedItem], source: SourceRow) -> Iterator[ParsedItem]:
    """Yield `items` with sanitized text and labels, and with no speaker on messages from `source.me`."""
    for item in items:
        if isinstance(item, ChatMessage):
            speaker, conversation, ref = map(_sanitize_label, (item.speaker, item.conversation, item.ref))
            if (
                speaker
                and source.user_name
                and (
                    normalize_text(source.user_name) == normalize_text(speaker)
                    or source_paths.matches_mask(source.user_name, speaker)
                )
            ):
                speaker = None
            yield ChatMessage(replace_surrogates(item.text), item.role, speaker, item.timestamp, conversation, ref)
        elif isinstance(item, Document):
            yield item._replace(
                text=replace_surrogates(item.text),
                title=replace_surrogates(item.title),
                person_name=replace_surrogates(item.person_name),
            )
        else:
            yield item


def _sanitize_label(label: str | None) -> str | None:
    return replace_surrogates(str(label)[:MAX_LABEL_CHARS]) if label else None


def _needs_reparse(known_source: SourceRow, source: SourceRow) -> bool:
    """Return whether a new parser version or changed hints would produce different passages."""
    is_outdated = known_source.format < source.format and known_source.path.lower().endswith(
        _SUFFIXES_CHANGED_SINCE_VERSION_1
    )
    hints = [(row.date_order, row.decimal_separator, row.spending_sign) for row in (known_source, source)]
    return known_source.is_document and not known_source.required_bytes and (is_outdated or hints[0] != hints[1])


def _needs_reassignment(known_source: SourceRow, source: SourceRow) -> bool:
    """Return whether --me or --dates changed, which affects the speakers and timestamps of messages.

    Documents and native exports are unaffected.
    """
    return (
        bool(known_source.imported_count)
        and not known_source.offsets
        and (source.user_name, source.date_order) != (known_source.user_name, known_source.date_order)
    )
