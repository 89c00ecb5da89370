"""Build and own the components of one store, and run the operations that span several components."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import date, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from edge_arm import models
from edge_arm.errors import WRITE_REJECTION_ERRORS, DamagedError, ModelError, StoreError
from edge_arm.feedback.learner import FeedbackLearner
from edge_arm.importers import stale_sources
from edge_arm.maintenance import consolidation, reembedding, reparsing
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.progress import Progress, ignore_progress
from edge_arm.records import Reach, Receipt, UpkeepReport
from edge_arm.retrieval.embedding import Embedding
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.retrieval.query import Query
from edge_arm.retrieval.search import Searcher
from edge_arm.settings import Settings
from edge_arm.storage.clock import Clock
from edge_arm.storage.queries import memories
from edge_arm.storage.store import Store
from edge_arm_models.catalog import DEFAULT_EMBEDDER

if TYPE_CHECKING:  # Importing these takes a tenth of the start-up time, and a search needs none of them.
    from edge_arm.capture.editor import MemoryEditor
    from edge_arm.capture.service import CaptureService, SaveResult
    from edge_arm.capture.utterance import Utterance
    from edge_arm.importers.importer import Importer, ImportOptions
    from edge_arm.organizer.editor import EntryEditor
    from edge_arm.organizer.organizer import Organizer
    from edge_arm.organizer.people import PersonDirectory
    from edge_arm.retrieval.qa.answerer import Answerer
    from edge_arm.retrieval.qa.constraints import ConstraintRetriever
    from edge_arm.targets.resolver import TargetResolver
    from edge_arm.totals.aggregation import AmountCache

_STALE_CHECK_HIT_COUNT = 12


class Services:
    def __init__(
        self, store: Store, get_time: Callable[[], datetime] | None, progress: Progress, *, daily_maintenance: bool
    ) -> None:
        """With `daily_maintenance`, maintenance runs before each day's first change."""
        self.store, self.progress = store, progress
        self.clock = Clock(store, get_time)
        self.embedding = Embedding(store, progress, partial(reembedding.update_vectors, store, self.clock, progress))
        self.index_manager = IndexManager(store, self.embedding.get_width)
        self.cross_encoder = CrossEncoder(progress)
        self.searcher = Searcher(store, self.index_manager, self.embedding, self.clock)
        self.feedback_learner = FeedbackLearner(store, self.index_manager, self.embedding, self.clock)
        self._runs_daily_maintenance = daily_maintenance
        self._maintenance_day: date | None = None

    def close(self) -> None:
        with closing(self.store), suppress(StoreError):  # The next start can rebuild a missing snapshot.
            self.index_manager.save_if_due()

    @cached_property
    def capture_service(self) -> CaptureService:
        from edge_arm.capture.service import CaptureService

        return CaptureService(self.store, self.index_manager, self.embedding, self.clock, self.cross_encoder)

    @cached_property
    def editor(self) -> MemoryEditor:
        from edge_arm.capture.editor import MemoryEditor

        return MemoryEditor(self.store, self.index_manager, self.embedding, self.clock, self.cross_encoder)

    @cached_property
    def target_resolver(self) -> TargetResolver:
        from edge_arm.targets.resolver import TargetResolver

        return TargetResolver(self.store, self.index_manager, self.embedding, self.clock, self.cross_encoder)

    @cached_property
    def answerer(self) -> Answerer:
        from edge_arm.retrieval.qa.answerer import Answerer

        return Answerer(self.store, self.index_manager, self.searcher, self.clock, self.cross_encoder)

    @cached_property
    def constraint_retriever(self) -> ConstraintRetriever:
        from edge_arm.retrieval.qa.constraints import ConstraintRetriever

        return ConstraintRetriever(self.store, self.index_manager, self.searcher, self.cross_encoder)

    @cached_property
    def organizer(self) -> Organizer:
        from edge_arm.organizer.organizer import Organizer

        return Organizer(self.store, self.clock)

    @cached_property
    def amount_cache(self) -> AmountCache:
        from edge_arm.totals.aggregation import AmountCache

        return AmountCache(self.store)

    @cached_property
    def people(self) -> PersonDirectory:
        from edge_arm.organizer.people import PersonDirectory

        return PersonDirectory(self.store, self.index_manager, self.clock, self.organizer)

    @cached_property
    def entry_editor(self) -> EntryEditor:
        from edge_arm.organizer.editor import EntryEditor

        return EntryEditor(self.store, self.index_manager, self.embedding, self.clock, self.organizer)

    def save_message(self, utterance: Utterance) -> SaveResult:
        """Save a live user or assistant message. The returned rows include their links to entries."""
        self.run_daily_maintenance()
        return self._link_entries(self.capture_service.save_utterance(utterance))

    def supersede_memories(self, reach: Reach, utterance: Utterance) -> SaveResult:
        return self._link_entries(self.capture_service.supersede_memories(reach, utterance))

    def purge_memories(self, reach: Reach, *, everywhere: bool) -> Receipt:
        """Purge `reach`. Edited texts are embedded and parsed again now if the model is installed, else later."""
        from edge_arm.erasure import purge

        self.replay_missed_erasures()
        try:
            receipt = purge.execute_purge(
                self.store, self.index_manager, reach, self.clock.get_trace_timestamp(), include_coincidental=everywhere
            )
        finally:
            self.index_manager.drop_erased_text()
        with suppress(ModelError):
            if self.store.meta.has_unembedded_memories and models.is_installed(Settings.load().embedder):
                reembedding.embed_missing_vectors(self.store, self.clock, self.embedding.load_embedder())
            if receipt.cut and models.is_installed(DEFAULT_EMBEDDER):
                self._parse_memories(sorted(set(receipt.cut).intersection(memories.select_unparsed_ids(self.store))))
        return receipt

    @contextmanager
    def open_importer(self, options: ImportOptions) -> Iterator[Importer]:
        from edge_arm.importers.importer import Importer

        if not options.dry_run:
            self.run_daily_maintenance()
        yield Importer(self.store, self.index_manager, self.embedding, self.clock, self.cross_encoder, options)
        self.index_manager.save_if_due()

    def sync_stale_sources(self, query: Query, *, include_structured: bool = False) -> bool:
        """Re-import the edited files among the top hits for `query`, and return whether any were imported.

        `include_structured` also checks every calendar, address book and table.
        """
        has_documents = any(source.is_document for source in self.store.get_sources().values())
        hits = self.searcher.search(query, _STALE_CHECK_HIT_COUNT) if has_documents else []
        stale_paths = {hit.memory.ref or "" for hit in hits if hit.memory.status == "stale"}
        if not (
            edited_paths := stale_sources.find_modified_paths(
                self.store, stale_paths, include_structured=include_structured
            )
        ):
            return False
        from edge_arm.importers.importer import ImportOptions

        with (
            suppress(*WRITE_REJECTION_ERRORS),
            self.open_importer(ImportOptions(ignore_progress, is_sync=True)) as importer,
        ):
            report = importer.sync_sources(edited_paths)
            for path, import_notes in report.remarks.items():
                self.progress(" ".join([f"{Path(path).name} was read again.", *import_notes]), 0, 0)
            return bool(report.files)
        return False

    def run_maintenance(self, *, dry_run: bool, confirm_clock: bool) -> UpkeepReport:
        report = consolidation.consolidate_store(self.store, self.clock, dry_run=dry_run, confirm=confirm_clock)
        if not dry_run:
            self.replay_missed_erasures()
            self._parse_memories(memories.select_unparsed_ids(self.store))
            self._run_deferred_checks()
        self.index_manager.save_if_due()
        return report

    def run_daily_maintenance(self) -> None:
        """Run the quick part of maintenance once in each process, and again on each new day."""
        self.replay_missed_erasures()
        today = self.clock.read_system_time().date()
        if not self._runs_daily_maintenance or self._maintenance_day == today or not self.store.is_writable():
            return
        self._maintenance_day = today
        try:
            consolidation.consolidate_store(self.store, self.clock, should_evict=False)
            self._run_deferred_checks()
            self.index_manager.save_if_due()
        except DamagedError:
            raise
        except StoreError as error:  # The caller's operation may still succeed.
            self.progress(f"Today's upkeep and backup were not made. {error}", 0, 0)

    def replay_missed_erasures(self) -> None:
        if self.store.backups.has_missed_erasure():
            from edge_arm.erasure.missed_erasures import replay_missed_erasures

            replay_missed_erasures(self.store)

    def _link_entries(self, result: SaveResult) -> SaveResult:
        return result._replace(rows=tuple(self.organizer.link_entries(result.rows, self.cross_encoder)))

    def _parse_memories(self, ids: list[int]) -> None:
        reparsing.reparse_memories(self.store, self.clock, ids, self.progress)
        self.organizer.link_entries(memories.select_by_organizer_category(self.store, "waiting"), self.cross_encoder)

    def _run_deferred_checks(self) -> None:
        if self.store.meta.has_unchecked_memories:
            self.capture_service.run_deferred_checks()
