"""The target of one purge, in a form that applies to the store and to each of its backups."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from edge_arm.erasure.paraphrases import ParaphraseMatcher, RetainedTerms
from edge_arm.erasure.plan import (
    PurgePlan,
    PurgeTarget,
    drop_empty_sources,
    drop_erased_referents,
    plan_purge,
    plan_withdrawal,
)
from edge_arm.erasure.value_removal import plan_value_removal
from edge_arm.erasure.verification import ScanPatterns, build_scan_patterns, extract_text_ends
from edge_arm.nlu.secret_values import SecretValue, extract_secret_values
from edge_arm.records import Reach, Selection
from edge_arm.relations import selection
from edge_arm.relations.selection import SelectedRows
from edge_arm.retrieval.index.index import Index
from edge_arm.storage.backup_operations import open_backup
from edge_arm.storage.queries import events, memories
from edge_arm.storage.rows import EventRow, LessonRow, MemoryRow, MessageRow, SourceRow
from edge_arm.storage.store import Store
from edge_arm.text.descriptions import parse_description
from edge_arm.text.sentences import ELLIPSIS_SEPARATOR, split_sentences
from edge_arm.text.tokens import extract_terms, get_term_prefixes

_MAX_SCAN_TEXTS = 500
"""Maximum number of texts to scan a damaged copy for. Above it, the copy is assumed to contain a match."""


class PurgeRequest:
    """A purge's target, plan and scan patterns. Create and use an instance within one store transaction."""

    def __init__(
        self,
        store: Store,
        index: Index,
        reach: Reach,
        parsed_rows: Mapping[int, MemoryRow],
        *,
        include_coincidental: bool = False,
    ) -> None:
        self._store, self._reach, self._include_coincidental = store, reach, include_coincidental
        target_memories = [memory for memory in reach.memories if memory.role == "user"] or reach.memories
        self._target = PurgeTarget(
            {memory.id: memory.text for memory in target_memories},
            {memory.speaker for memory in target_memories} or {None},
            reach.words,
            {memory.id: memory.text for memory in reach.memories if memory.role == "assistant"},
            {} if reach.selection else {row.id: row.text for row in store.get_rows(MessageRow, reach.messages)},
            parsed_rows,
        )
        self._index, self._values = index, list[SecretValue]()
        self._retained_terms: RetainedTerms | None = None
        self._paraphrase_matchers: dict[frozenset[str], ParaphraseMatcher] = {}
        if reach.sought is not None and not reach.words:
            self._add_targets_from_backups(reach.sought)
        self.plan = self._plan_store()
        self.scan_patterns = build_scan_patterns(store, self.plan)
        if not self.plan:
            self.scan_patterns = replace(
                self.scan_patterns,
                texts=extract_text_ends(self._target.texts.values()) or self._build_description_patterns(),
            )
        if isinstance(reach.sought, str) and not self.plan:  # The description may itself be the value.
            self.scan_patterns = replace(
                self.scan_patterns, values=(*self.scan_patterns.values, *_to_secret_values(reach.sought))
            )

    @property
    def is_full_purge(self) -> bool:
        return self._reach.selection == Selection()

    def plan_backup(self, backup: Store) -> PurgePlan:
        if self._reach.selection:
            selected_rows = selection.select_rows(backup, self._reach.selection)
            return self._finalize_plan(
                backup, plan_withdrawal(backup, selected_rows, self._reach.selection.conversation)
            )
        # A backup may contain memories about a name or topic that the store has since evicted.
        name_matcher = ParaphraseMatcher((), self._target.search_terms)
        rows = (
            memories.select_by_text_pattern(backup, name_matcher.prefilter_pattern.pattern)
            if name_matcher.prefilter_pattern
            else []
        )
        store_timestamps = {row.id: row.at for row in self._store.get_rows(MemoryRow, [row.id for row in rows])}
        backup_only_texts = {
            row.id: _extract_matching_sentences(name_matcher, row.text) if row.kind == "passage" else row.text
            for row in rows
            if row.role == "user" and store_timestamps.get(row.id) != row.at and row.text in name_matcher
        }
        target = replace(self._target, texts=backup_only_texts | self._target.texts)
        return self._finalize_plan(backup, plan_purge(backup, target, self._get_paraphrase_matcher))

    def has_residual_data(self) -> bool:
        """Return whether the files contain the target although no row does.

        Deleted rows persist until the next rewrite.
        """
        if self.plan:
            return False
        if isinstance(self._reach.sought, int):
            return [event.kind for event in events.select_by_memories(self._store, [self._reach.sought])[-1:]] == [
                "evicted"
            ]
        return bool(
            self.scan_patterns.exclude_stored(self._store).count_matches(
                self._store.directory.list_data_files(), include_short_values=True
            )
        )

    def is_in_unreadable_copy(self, files: list[Path]) -> bool:
        """Return whether `files`, of a copy that cannot be opened, contain the target.

        Scans for every text, not a sample.
        """
        texts = [*self._target.texts.values(), *self.plan.erased_texts.values()]
        texts += [message.text for message, remainder in self.plan.get_edits(MessageRow) if not remainder]
        if self.is_full_purge or len(texts) > _MAX_SCAN_TEXTS:
            return True
        scan_patterns = ScanPatterns(
            (*self.scan_patterns.texts, *extract_text_ends(texts)),
            self.scan_patterns.byte_patterns,
            self.scan_patterns.values,
        )
        return bool(scan_patterns.count_matches(files, include_short_values=True))

    def _plan_store(self) -> PurgePlan:
        store, reach = self._store, self._reach
        if reach.selection or reach.sources:
            paths = set(reach.sources)
            sources = [source for source in store.get_rows(SourceRow) if source.path in paths]
            selected_rows = SelectedRows(
                store.get_rows(MemoryRow, [memory.id for memory in reach.memories]), [*reach.messages], sources
            )
            conversation = reach.selection.conversation if reach.selection else None
            return self._finalize_plan(store, plan_withdrawal(store, selected_rows, conversation))
        plan = plan_purge(store, self._target, self._get_paraphrase_matcher)
        user_texts = {
            row.id: plan.erased_texts[row.id]
            for row, _ in plan.get_edits(MemoryRow)
            if row.id in plan.erased_texts and row.role == "user"
        }
        self._target.texts |= user_texts
        secret_texts = [
            secret_text
            for row, _ in plan.get_edits(MemoryRow)
            if row.id in user_texts
            for secret_text in row.annotated_text.get_secrets()
        ]
        self._values = extract_secret_values(
            reach.words, [*self._target.texts.values(), *self._target.messages.values()], secret_texts
        )
        return self._finalize_plan(store, plan)

    def _get_paraphrase_matcher(self, target: PurgeTarget, plan: PurgePlan) -> ParaphraseMatcher:
        texts = frozenset({*target.texts.values(), *target.messages.values(), *plan.erased_texts.values()})
        if texts not in self._paraphrase_matchers:
            self._paraphrase_matchers[texts] = ParaphraseMatcher(
                texts, target.search_terms, self._get_retained_terms(plan)
            )
        return self._paraphrase_matchers[texts]

    def _get_retained_terms(self, plan: PurgePlan) -> RetainedTerms:
        """Return the retained terms.

        They are computed from the store's plan, which is built first, and reused for backups.
        """
        if not self._retained_terms:
            remainder = {row.id: remainder.text if remainder else "" for row, remainder in plan.get_edits(MemoryRow)}
            self._retained_terms = RetainedTerms(self._store, self._index, remainder)
        return self._retained_terms

    def _finalize_plan(self, store: Store, plan: PurgePlan) -> PurgePlan:
        plan_value_removal(store, plan, self._values, include_coincidental=self._include_coincidental)
        drop_erased_referents(store, plan, self._get_retained_terms(plan))
        drop_empty_sources(store, plan)
        if self.is_full_purge:
            for row in (*store.get_rows(LessonRow), *store.get_rows(EventRow), *store.get_rows(SourceRow)):
                plan.add_edit(row)
            plan.watched_directories = () if store.meta.watched_directories else None
        return plan

    def _add_targets_from_backups(self, query: int | str) -> None:
        """Add the backup memories that match `query`, which matches nothing in the store after an eviction or edit."""
        for path in (backup.path for backup in self._store.backups.list_backups()):
            with open_backup(path) as backup:
                if backup:
                    texts_by_id = (
                        _find_text_by_id(backup, self._store, query)
                        if isinstance(query, int)
                        else _find_texts_by_description(backup, query)
                    )
                    store_texts = {row.id: row.text for row in self._store.get_rows(MemoryRow, texts_by_id)}
                    self._target.texts |= {
                        id_: text for id_, text in texts_by_id.items() if text not in store_texts.get(id_, "")
                    }

    def _build_description_patterns(self) -> tuple[str, ...]:
        """Return scan patterns for the words of the description, as they may occur in a deleted row."""
        query = self._reach.sought
        words = parse_description(query).get_topic_words([]) if isinstance(query, str) and not self._reach.words else []
        return extract_text_ends([" ".join(words)])


def _to_secret_values(description: str) -> list[SecretValue]:
    value = SecretValue(description, "code")
    return [] if value.is_short else [value]


def _find_text_by_id(backup: Store, store: Store, id_: int) -> dict[int, str]:
    is_same_lineage = backup.meta.lineage == store.meta.lineage
    return {row.id: row.text for row in backup.get_rows(MemoryRow, [id_]) if is_same_lineage}


def _find_texts_by_description(backup: Store, description: str) -> dict[int, str]:
    """Return, by memory id, the sentences in `backup` that contain every term of `description`."""
    query_terms = set(extract_terms(" ".join(parse_description(description).get_topic_words([]))))
    texts_by_id = {}
    for row in (
        memories.select_by_text_pattern(backup, "|".join(map(re.escape, get_term_prefixes(max(query_terms, key=len)))))
        if query_terms
        else ()
    ):
        if matching_sentences := [
            sentence for sentence in split_sentences(row.text) if query_terms.issubset(extract_terms(sentence))
        ]:
            texts_by_id[row.id] = ELLIPSIS_SEPARATOR.join(matching_sentences)
    return texts_by_id


def _extract_matching_sentences(name_matcher: ParaphraseMatcher, text: str) -> str:
    return ELLIPSIS_SEPARATOR.join(sentence for sentence in split_sentences(text) if sentence in name_matcher)
