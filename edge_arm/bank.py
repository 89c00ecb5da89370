"""The public memory API. Each `MemoryBank` method validates its arguments and delegates to a service."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal, Self

from edge_arm import records
from edge_arm.capture.utterance import create_utterance
from edge_arm.errors import InputError
from edge_arm.feedback import lessons
from edge_arm.importers import rollback
from edge_arm.maintenance import configuration
from edge_arm.progress import Progress, ignore_progress
from edge_arm.records import (
    ACTIVE_STATUSES,
    ALL_STATUSES,
    RETIRED_STATUSES,
    Change,
    Hit,
    ImportReport,
    Lesson,
    Memory,
    Reach,
    Receipt,
    Selection,
    Target,
    UpkeepReport,
)
from edge_arm.relations.known_secrets import KnownSecrets
from edge_arm.relations.views import MemoryConverter
from edge_arm.reports import explanation, listing, stats
from edge_arm.services import Services
from edge_arm.settings import Settings, expand_path, get_store_path, parse_size
from edge_arm.storage import backup_operations
from edge_arm.storage.queries import messages
from edge_arm.storage.rows import STDIN_PATH, TombstoneRow
from edge_arm.storage.store import Store
from edge_arm.validation import replace_surrogates, to_aware_datetime, validate_text

if TYPE_CHECKING:
    from edge_arm.organizer.editor import EntryEditor
    from edge_arm.organizer.organizer import Organizer
    from edge_arm.organizer.people import PersonDirectory

_CLOCK_BEHIND_NOTICE = (
    "The clock is far behind the last write, so new memories are dated from that. "
    "Set the clock, or if it is right, run `edge-arm consolidate --yes`."
)
_MAX_SPEAKER_COUNT = 7
_STATUSES_BY_OPERATION = {
    "supersede": ACTIVE_STATUSES,
    "release": ACTIVE_STATUSES,
    "restore": RETIRED_STATUSES,
    "pin": ACTIVE_STATUSES,
    "purge": ALL_STATUSES,
}


class MemoryBank:
    """The public interface to one store. Create an instance with `open`.

    Instances are thread-safe, and several processes may open the same store. Members that docs/python.md does not list,
    such as `services`, are internal and may change.
    """

    def __init__(self, services: Services) -> None:
        self.services = services
        self._store, self._clock, self._index_manager = services.store, services.clock, services.index_manager

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str] | None = None,
        *,
        budget: int | str | None = None,
        profile: str | None = None,
        clock: Callable[[], datetime] | None = None,
        progress: Progress = ignore_progress,
        upkeep: bool = True,
    ) -> Self:
        """Open or create the store at `path`. `budget` and `profile` are persisted in the store.

        Daily maintenance runs before each day's first write. If `upkeep` is False, it runs only in `consolidate`.
        """
        Settings.load()  # An invalid settings file is reported before anything is created.
        store = Store(expand_path(path or get_store_path()).resolve(), progress)
        try:
            services = Services(store, clock, progress, daily_maintenance=upkeep)
            bank = cls(services)
            bank.configure(budget=budget, profile=profile)
            services.replay_missed_erasures()
            services.index_manager.save_if_due(progress)
            if not services.clock.is_trusted():
                progress(_CLOCK_BEHIND_NOTICE, 0, 0)
        except BaseException:
            store.close()
            raise
        return bank

    def close(self) -> None:
        self.services.close()

    @property
    def organizer(self) -> Organizer:
        """The interface to lists, the agenda and reminders."""
        return self.services.organizer

    @property
    def entry_editor(self) -> EntryEditor:
        return self.services.entry_editor

    @property
    def people(self) -> PersonDirectory:
        return self.services.people

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def path(self) -> Path:
        return self._store.path

    def now(self) -> datetime:
        """Return the current time from the bank's clock, corrected if the store considers it implausible."""
        return self._clock.now()

    # Capture and retrieval

    def remember(
        self,
        text: str,
        *,
        at: datetime | None = None,
        speaker: str | None = None,
        conversation: str | None = None,
        ref: str | None = None,
        pin: bool = False,
        may_instruct: bool = True,
    ) -> list[Memory]:
        """Store `text` as explicit facts, which are never evicted.

        No memory is retired; a contradiction is recorded as a conflict. If `may_instruct` is False, no part of `text`
        becomes an instruction.
        """
        utterance = create_utterance(text, self.now(), at=at, speaker=speaker, conversation=conversation, ref=ref)
        change, refusal, *_ = self.services.save_message(
            replace(
                utterance, is_explicit=True, require_instruction=True, should_pin=pin, allow_instruction=may_instruct
            )
        )
        if refusal:
            raise InputError(f"{refusal} The rest was saved." if change.added else refusal)
        return list(change.added)

    def observe(
        self,
        text: str,
        *,
        role: records.Role = "user",
        at: datetime | None = None,
        speaker: str | None = None,
        conversation: str | None = None,
        ref: str | None = None,
    ) -> list[Memory]:
        """Store `text` implicitly: score its importance and merge duplicates. An older fact may be superseded."""
        utterance = create_utterance(
            text, self.now(), role=role, at=at, speaker=speaker, conversation=conversation, ref=ref
        )
        return list(self.services.save_message(utterance).change.added)

    def search(self, query: str, k: int = 10) -> list[Hit]:
        """Return the `k` highest-ranked active memories, with no score threshold and no side effects."""
        return self.services.searcher.search(
            self.services.searcher.build_query(validate_text(query, "query")), _validate_count(k)
        )

    def recall(self, query: str, k: int = 5) -> list[Hit]:
        """Return at most `k` hits that the cross-encoder accepts as answers to `query`, and reinforce them."""
        answerer, count = self.services.answerer, _validate_count(k)
        if not (question := answerer.parse_question(validate_text(query, "query"))):
            return []
        self.services.sync_stale_sources(question.query)
        if hits := answerer.recall(query, question, count):
            self.services.run_daily_maintenance()
            self.services.feedback_learner.reinforce_memories([hit.memory.id for hit in hits])
        return hits

    def feedback(self, query: str, *, helpful: Iterable[int] = (), unhelpful: Iterable[int] = ()) -> list[Lesson]:
        """Record the ids of the memories that the user rated `helpful` or `unhelpful` for `query`."""
        helpful_ids, unhelpful_ids = list(helpful), list(unhelpful)
        if conflicting_ids := set(helpful_ids) & set(unhelpful_ids):
            raise InputError(f"Memory {min(conflicting_ids)} is called both helpful and unhelpful. Choose one.")
        if not helpful_ids and not unhelpful_ids:
            return []
        is_helpful_by_id = dict.fromkeys(helpful_ids, True) | dict.fromkeys(unhelpful_ids, False)
        return self.services.feedback_learner.record_feedback(
            self.services.searcher.build_query(validate_text(query, "query")), is_helpful_by_id
        )

    def lessons(self) -> list[Lesson]:
        """Return all lessons learned from feedback, oldest first."""
        return lessons.to_lessons(self._store, self.now(), self._store.get_lessons().values())

    def unlearn(self, *ids: int, since: datetime | None = None) -> list[Lesson]:
        """Delete the lessons with `ids` and those created from `since` on, reverting their effect on ranking."""
        return self.services.feedback_learner.delete_lessons(
            ids, to_aware_datetime(since).timestamp() if since else None
        )

    # Correction and erasure

    def preview(self, verb: str, target: Target, text: str = "", *, everywhere: bool = False) -> Reach:
        """Return the data that the operation `verb` would affect, without changing the store.

        `verb` is "supersede", "release", "restore", "pin" or "purge". `text` applies only to "supersede".
        """
        from edge_arm.erasure import purge

        if verb not in _STATUSES_BY_OPERATION:
            raise InputError(f"{verb!r} cannot be previewed. Choose from: {', '.join(_STATUSES_BY_OPERATION)}.")
        reach = self.services.target_resolver.resolve_target(target, _STATUSES_BY_OPERATION[verb], text)
        if verb != "purge":
            return reach
        return purge.preview_purge(
            self._store,
            self._index_manager,
            reach,
            MemoryConverter(self._store, self._clock),
            include_coincidental=everywhere,
        )

    def select(
        self,
        *,
        person: str | None = None,
        source: str | Path | None = None,
        conversation: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        everything: bool = False,
    ) -> Reach:
        """Return a target containing the data that matches every given filter. `until` is exclusive."""
        if everything:
            if person or source or conversation or since or until:
                raise InputError("Everything cannot be narrowed. Give either that or the conditions.")
            return self.services.target_resolver.resolve_selection(Selection())
        source_root = None
        if source:
            source_root = STDIN_PATH if source == STDIN_PATH else str(expand_path(source).resolve())
        selection = Selection(
            source_root,
            replace_surrogates(conversation or "") or None,
            since and to_aware_datetime(since),
            until and to_aware_datetime(until),
        )
        return self.services.target_resolver.resolve_filters(person, selection)

    def supersede(self, target: Target, text: str, *, may_instruct: bool = True) -> Change:
        """Mark the memories in `target` as superseded, and store `text` even if `target` matches nothing."""
        utterance = replace(
            create_utterance(text, self.now()),
            is_explicit=True,
            require_instruction=True,
            allow_instruction=may_instruct,
        )
        self.services.run_daily_maintenance()
        return self.services.supersede_memories(
            self.services.target_resolver.resolve_target(target, ACTIVE_STATUSES, utterance.text), utterance
        ).change

    def release(self, target: Target) -> Change:
        """Exclude the memories in `target` from recall until they are restored."""
        return self.services.editor.release_memories(
            self.services.target_resolver.resolve_target(target, ACTIVE_STATUSES)
        )

    def restore(self, target: Target) -> Change:
        """Reactivate the released or superseded memories in `target`."""
        return self.services.editor.restore_memories(
            self.services.target_resolver.resolve_target(target, RETIRED_STATUSES)
        )

    def purge(self, target: Target, *, everywhere: bool = False) -> Receipt:
        """Permanently erase `target` and verify the erasure.

        If `everywhere` is True, also erase the value from the memories that `preview` lists in `Reach.stays`.
        """
        return self.services.purge_memories(
            self.services.target_resolver.resolve_target(target, ALL_STATUSES), everywhere=everywhere
        )

    def tombstones(self) -> list[records.Tombstone]:
        """Return the tombstones that block the re-import of erased messages and lines, oldest first."""
        from edge_arm.erasure.tombstones import registry as tombstone_registry

        store = self._store
        return tombstone_registry.to_public_tombstones(store, store.get_rows(TombstoneRow), self.now().tzinfo)

    def lift(self, *ids: int) -> list[records.Tombstone]:
        """Delete the tombstones with `ids`, so that the next `sync` or import reads the blocked content again."""
        from edge_arm.erasure.tombstones import registry as tombstone_registry

        store = self._store
        return tombstone_registry.to_public_tombstones(
            store, tombstone_registry.remove_tombstones(store, ids), self.now().tzinfo
        )

    def pin(self, target: Target, pinned: bool = True) -> list[Memory]:
        """Set the `pinned` flag. A pinned memory never decays, and is never evicted or automatically superseded."""
        reach = self.services.target_resolver.resolve_target(
            target, ACTIVE_STATUSES if isinstance(target, str) else ALL_STATUSES
        )
        return list(self.services.editor.set_pinned(reach, pinned))

    def instruct(self, target: Target, standing: bool = True) -> list[Memory]:
        """Set whether the memories in `target` are instructions that apply to every turn."""
        reach = self.services.target_resolver.resolve_target(target, ACTIVE_STATUSES)
        return list(self.services.editor.set_instruction(reach, standing))

    def essentials(self, speaker: str | None = None) -> list[records.Essential]:
        """Return the memories about `speaker` that are in every chat prompt, each with its relevant clauses."""
        from edge_arm.retrieval.qa.essentials import collect_essentials

        return collect_essentials(self._store, self.services.answerer, speaker)

    def mark_essential(self, target: Target, essential: bool = True) -> list[Memory]:
        """Include the memories in `target` in `essentials`, or exclude them if `essential` is False."""
        return list(
            self.services.editor.mark_essential(
                self.services.target_resolver.resolve_target(target, ACTIVE_STATUSES), essential
            )
        )

    def hide(self, target: Target, hidden: bool = True) -> list[Memory]:
        """Set the `hidden` flag. A hidden memory is masked in unrequested output, but still answers questions."""
        return list(
            self.services.editor.set_hidden(self.services.target_resolver.resolve_target(target, ALL_STATUSES), hidden)
        )

    def demote(self, target: Target) -> list[Memory]:
        """Reclassify the facts in `target` as episodes, and reactivate the memories that they superseded."""
        return list(
            self.services.editor.demote_memories(self.services.target_resolver.resolve_target(target, ACTIVE_STATUSES))
        )

    def settle(self, newer: int, *, replace: bool, older: int | None = None) -> Change:
        """Resolve a conflict: if `replace` is True, `newer` supersedes `older`; otherwise both stay active.

        `older` defaults to the memory that conflicts with `newer`.
        """
        return self.services.editor.resolve_conflict(newer, older, should_supersede=replace)

    def undo(self, change: Change) -> Change:
        """Revert one step of `change`.

        The first call restores the superseded memories, and the next call releases the added memories.
        """
        return self.services.editor.undo_change(change)

    # Inspection

    def browse(
        self,
        query: str | None = None,
        *,
        kind: records.MemoryKind | None = None,
        status: records.MemoryStatus | None = None,
        source: str | Path | None = None,
        speaker: str | None = None,
        conversation: str | None = None,
        pinned: bool | None = None,
        standing: bool | None = None,
        order: str = "newest",
        since: datetime | None = None,
        until: datetime | None = None,
        by_meaning: bool = False,
    ) -> Iterator[Memory]:
        """Iterate over the memories that contain the terms of `query` and match the filters.

        A `source` of "" selects memories that were not imported. `order` is "newest", "oldest", "strongest", "weakest"
        or "important". `by_meaning` also includes memories that are semantically similar to `query`.
        """
        field_filters = {"kind": kind, "status": status, "speaker": speaker, "conversation": conversation}
        flag_filters = {"pinned": pinned, "standing": standing}
        period = since and to_aware_datetime(since), until and to_aware_datetime(until)
        query_vector = (
            self.services.embedding.embed_texts([replace_surrogates(query)])[0]
            if by_meaning and query and query.strip()
            else None
        )
        return listing.list_memories(
            self._store,
            self._index_manager,
            self._clock,
            query,
            order,
            source,
            field_filters | flag_filters,
            period,
            query_vector,
        )

    def replacements(self, limit: int = 500) -> list[tuple[Memory, Memory]]:
        """Return (superseded memory, successor) pairs, newest first. `restore` reverts a supersession."""
        return listing.list_replacements(self._store, self._index_manager, self._clock, _validate_count(limit, "limit"))

    def explain(self, id: int) -> records.Explanation:
        """Return the retention state of the memory `id` and the reasons for that state."""
        if not isinstance(id, int):
            raise InputError(f"A memory's id is a whole number, not {type(id).__name__}.")
        return explanation.explain_memory(self._store, self._clock, id)

    def speakers(self) -> list[str]:
        """Return the names of the most frequent speakers other than the user."""
        with self._index_manager.lock_index() as index:
            return [name for name, _ in index.speakers.most_common(_MAX_SPEAKER_COUNT)]

    def stats(self) -> records.Stats:
        return stats.compute_stats(self._store, self._clock)

    def usage(self) -> records.Usage:
        """Return only the byte counts, which is much cheaper than `stats`."""
        return stats.get_usage(self._store)

    def losses(self) -> list[str]:
        """Describe the committed writes lost to a corrupt write-ahead log. The list is empty after `repair`."""
        return list(map(str, self._store.meta.losses))

    def erasures(self) -> int:
        """Return a counter that a purge in any process increments. Reload displayed memories when it changes."""
        self._index_manager.drop_erased_text()
        return self._store.meta.erasure_count

    def conversations(self, containing: str = "", limit: int = 100) -> list[records.Conversation]:
        """Return conversations newest first, with imported conversations after the user's."""
        conversations = messages.list_conversations(
            self._store, replace_surrogates(containing), _validate_count(limit, "limit")
        )
        return list(map(self._store.get_cache(KnownSecrets).annotate_record, conversations))

    def transcript(self, conversation: str, limit: int = 1000) -> list[records.Message]:
        """Return the last `limit` messages of `conversation`, oldest first."""
        rows = messages.select_by_conversation(
            self._store, replace_surrogates(conversation), _validate_count(limit, "limit")
        )
        return [row.to_message() for row in rows]

    # Maintenance

    def consolidate(self, *, dry_run: bool = False, confirm: bool = False) -> UpkeepReport:
        """Run maintenance and the daily backup, and parse the memories that an older release stored.

        Pass `confirm` to accept the current clock time after a long gap or a backward jump.
        """
        return self.services.run_maintenance(dry_run=dry_run, confirm_clock=confirm)

    def configure(
        self,
        *,
        budget: int | str | None = None,
        profile: str | None = None,
        backups: str | Path | None = None,
        parameters: dict[str, float] | None = None,
        learning: bool | None = None,
        abandon_backups: bool = False,
        dry_run: bool = False,
    ) -> UpkeepReport:
        """Update the settings persisted in the store, and report the memories that a lower `budget` evicts.

        `backups` is the directory for automatic backups, or "default". While the current backup disk is unreachable,
        changing `backups` requires `abandon_backups`, because later purges could not erase data from those backups.
        """
        store, changes_rules = self._store, profile is not None or parameters or learning is not None
        if changes_rules:  # Validate first, so that an invalid setting leaves the store unchanged.
            configuration.set_decay_settings(store, self._clock, profile, parameters, learning, dry_run=True)
        report = UpkeepReport()
        if backups and not dry_run:
            if (unreachable_directory := self.get_unreachable_backups()) and not abandon_backups:
                raise InputError(f"The backups in {unreachable_directory} are out of reach. Connect that disk first.")
            self.services.replay_missed_erasures()
            backup_operations.relocate_backups(store, None if backups == "default" else expand_path(backups).resolve())
        if budget is not None:
            report = configuration.set_budget(store, self._clock, parse_size(budget), dry_run=dry_run)
        if changes_rules and not dry_run:
            configuration.set_decay_settings(store, self._clock, profile, parameters, learning)
        return report

    def get_unreachable_backups(self) -> Path | None:
        """Return the directory of the automatic backups if its disk is not connected."""
        return self._store.backups.get_unreachable_directory()

    # Import and export

    def ingest(
        self,
        *paths: str | os.PathLike[str] | IO[bytes],
        me: str | None = None,
        dates: str | None = None,
        decimal: str | None = None,
        spending: str | None = None,
        exclude: Iterable[str] | None = None,
        dry_run: bool = False,
        progress: Progress = ignore_progress,
    ) -> ImportReport:
        """Import files, directories and binary streams. The keyword arguments match `edge-arm import`.

        An exception raised by `progress` aborts the import, and the next import resumes it.
        """
        from edge_arm.importers.formats.base import ParseHints
        from edge_arm.importers.importer import ImportOptions

        exclude_patterns = [exclude] if isinstance(exclude, str) else None if exclude is None else list(exclude)
        with self.services.open_importer(
            ImportOptions(progress, me, ParseHints(dates, decimal, spending), exclude_patterns, dry_run)
        ) as importer:
            return importer.import_paths(paths)

    def sync(self, progress: Progress = ignore_progress) -> ImportReport:
        """Re-import the previously imported files and directories that have changed."""
        from edge_arm.importers.importer import ImportOptions

        with self.services.open_importer(ImportOptions(progress, is_sync=True)) as importer:
            return importer.sync_sources()

    def sources(self) -> list[records.Source]:
        """Return the imported files. `Source.run` is the argument for `undo_import`."""
        return stats.list_sources(self._store)

    def undo_import(self, run: int | None = None, *, dry_run: bool = False) -> Reach:
        """Erase the data added by import `run` (default: the latest). Unlike purged data, it can be re-imported."""
        reach = self.services.target_resolver.build_reach(
            import_selection := rollback.select_import_rows(self._store, run)
        )
        for path in () if dry_run else rollback.undo_import(self._store, import_selection.sources):
            self.services.progress(
                f"{path} could not be changed, and may still hold the import. Delete it to be sure.", 0, 0
            )
        return reach

    def export(self, out: IO[str], format: Literal["jsonl", "markdown"] = "jsonl") -> int:
        """Write all memories to `out` in `format`, and return the number written."""
        from edge_arm.exporters import memories as memory_exporter

        if format not in ("jsonl", "markdown"):
            raise InputError(f"There is no export format called {format!r}. Choose jsonl or markdown.")
        if format == "markdown":
            return memory_exporter.write_markdown(self.browse(order="oldest"), out)
        return memory_exporter.write_jsonl(self._store, out)

    def export_person(self, out: IO[str], name: str) -> int:
        """Write the active facts about the person `name` to `out` as Markdown, and return the fact count."""
        from edge_arm.exporters import memories as memory_exporter

        return memory_exporter.write_person_card(
            self.people.build_person_card(self.people.find_person(name)), self.now().date(), out
        )

    def backup(self, to: str | Path | None = None) -> Path:
        """Create a backup and return its directory. Purges apply to managed backups, but not to a copy at `to`."""
        return (
            backup_operations.copy_store(self._store, expand_path(to))
            if to
            else backup_operations.create_backup(self._store, self.now().date())
        )


def _validate_count(count: int, parameter_name: str = "k") -> int:
    if not isinstance(count, int) or count < 0:
        raise InputError(f"{parameter_name} cannot be {count!r}. Give a whole number, 0 or more.")
    return min(count, 2**31)
