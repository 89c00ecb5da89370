"""Compute the edits that a purge makes to one store. The same steps apply to the store and to each backup."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from edge_arm.erasure.paraphrases import MAX_PREFILTER_TEXTS, ParaphraseMatcher, RetainedTerms
from edge_arm.erasure.tombstones import line_hashes
from edge_arm.nlu.secret_values import SecretValue
from edge_arm.relations import entry_updates, history
from edge_arm.relations.selection import SelectedRows
from edge_arm.storage.queries import memories
from edge_arm.storage.queries import messages as message_queries
from edge_arm.storage.rows import LessonRow, MemoryRow, MessageRow, Row, RowT, SourceRow
from edge_arm.storage.store import Store
from edge_arm.text.annotated_text import AnnotatedText, collect_referents, remove_referents
from edge_arm.text.names import contains_name
from edge_arm.text.sentences import ELLIPSIS_SEPARATOR, find_sentence_spans, split_sentences
from edge_arm.text.tokens import canonicalize_text, extract_terms, get_term_prefixes


@dataclass
class PurgeTarget:
    """The content that a purge must erase. Never written to disk."""

    texts: dict[int, str] = field(default_factory=dict)
    """The text to erase, by memory id: the full text or the targeted part."""
    speakers: Collection[str | None] = (None,)
    search_terms: Sequence[str] = ()
    """The identifiers, names and topics given in the request."""
    replies: dict[int, str] = field(default_factory=dict)
    """The assistant-reply memories to erase too, by id. Their other content is not treated as secret."""
    messages: dict[int, str] = field(default_factory=dict)
    """The texts of target messages that produced no memory, such as questions, by id."""
    parsed_rows: Mapping[int, MemoryRow] = field(default_factory=dict)
    """By id, parsed copies of the targets that are stored without clauses."""


@dataclass
class PurgePlan:
    edits: dict[tuple[type[Row], int], tuple[Row, Row | None]] = field(default_factory=dict)
    """The original and the remainder of each changed row. A remainder of None means deletion."""
    erased_texts: dict[int, str] = field(default_factory=dict)
    """The text to erase from each target memory, by id. The remainder of a target memory gets a new id."""
    erased_word_indexes: dict[int, set[int]] = field(default_factory=dict)
    """The indexes of the erased words, by passage id."""
    retained_rows: list[MemoryRow] = field(default_factory=list)
    values: list[SecretValue] = field(default_factory=list)
    watched_directories: tuple[str, ...] | None = None
    """The updated watched directories, or None if they are unchanged."""
    is_withdrawal: bool = False
    """True if the plan erases only the rows of one conversation, source or period, and not their duplicates elsewhere.
    """

    def add_edit(self, row: Row, remainder: Row | None = None) -> None:
        key = (type(row), row.id)
        self.edits[key] = (self.edits.get(key, (row,))[0], remainder)

    def get_latest_version(self, row: RowT) -> RowT | None:
        return cast(RowT | None, self.edits.get((type(row), row.id), (row, row))[1])

    def get_edits(self, row_type: type[RowT]) -> list[tuple[RowT, RowT | None]]:
        return cast(
            list[tuple[RowT, RowT | None]], [edit for (key_type, _), edit in self.edits.items() if key_type is row_type]
        )

    def erase_text(self, row: MemoryRow, erased_text: str) -> None:
        self.erased_texts[row.id] = erased_text
        if row.kind == "passage" and erased_text != row.text:
            spans = [span for span in find_sentence_spans(row.text) if row.text[slice(*span)] in erased_text]
            self.erased_word_indexes[row.id] = line_hashes.find_word_indexes(row.text, spans or [(0, len(row.text))])
            remainder = AnnotatedText(line_hashes.remove_words(row.text, self.erased_word_indexes[row.id]))
        else:
            remainder = (erased_text != row.text and row.annotated_text.remove_excerpt(erased_text)) or AnnotatedText(
                ""
            )
        has_remainder = remainder.text and remainder.text != row.text
        self.add_edit(
            row,
            replace(row, text=remainder.text, clauses=remainder.parsed_clauses, context_text="")
            if has_remainder
            else None,
        )

    def __bool__(self) -> bool:
        return bool(self.edits) or self.watched_directories is not None


def plan_purge(
    store: Store, target: PurgeTarget, get_paraphrase_matcher: Callable[[PurgeTarget, PurgePlan], ParaphraseMatcher]
) -> PurgePlan:
    """Plan the erasure of the `target` memories, their earlier versions, their duplicates and their paraphrases."""
    plan = PurgePlan()
    for row, erased_text in _find_target_rows(store, target):
        parsed_row = target.parsed_rows.get(row.id)
        is_same_text = parsed_row and parsed_row.text == row.text and not row.clauses
        plan.erase_text(
            replace(row, clauses=parsed_row.clauses, organizer_category=parsed_row.organizer_category)
            if parsed_row and is_same_text
            else row,
            erased_text,
        )
    paraphrase_matcher = get_paraphrase_matcher(target, plan)
    for row in store.get_rows(MemoryRow, target.replies):
        if row.text == target.replies[row.id]:
            plan.erase_text(row, row.text)
    user_messages = [row for row in store.get_rows(MessageRow, target.messages) if row.text == target.messages[row.id]]
    _redact_source_messages(store, plan, [*user_messages, *_find_messages_by_speaker(store, target.search_terms)])
    _redact_paraphrasing_messages(store, plan, paraphrase_matcher)
    _propagate_message_edits(store, plan)
    for row in (
        memories.prefilter_replies_and_contexts(store, paraphrase_matcher.prefilter_pattern.pattern)
        if paraphrase_matcher.prefilter_pattern
        else ()
    ):
        if row.role == "assistant" and row.text in paraphrase_matcher and row.id not in plan.erased_texts:
            plan.erase_text(row, row.text)
        elif row.context_text in paraphrase_matcher and (remainder := plan.get_latest_version(row)):
            plan.add_edit(row, replace(remainder, context_text=""))
    for lesson in store.get_rows(LessonRow):
        if lesson.memory in plan.erased_texts or lesson.text in paraphrase_matcher:
            plan.add_edit(lesson)
    return plan


def plan_withdrawal(store: Store, selected_rows: SelectedRows, conversation: str | None) -> PurgePlan:
    plan = PurgePlan(is_withdrawal=True)
    for row in selected_rows.memories:
        plan.erase_text(row, row.text)
    for deleted_row in (*store.get_rows(MessageRow, selected_rows.message_ids), *selected_rows.sources):
        plan.add_edit(deleted_row)
    for reply in message_queries.prefilter_messages(store, None, list(plan.erased_texts)):
        plan.add_edit(reply)
    _propagate_message_edits(store, plan)
    for lesson in store.get_rows(LessonRow):
        if lesson.memory in plan.erased_texts or (conversation and lesson.conversation == conversation):
            plan.add_edit(lesson)
    return plan


def _find_target_rows(store: Store, target: PurgeTarget) -> list[tuple[MemoryRow, str]]:
    """Return each target row with the text to erase.

    Ids are valid only within one lineage, so the text must match too.
    """
    targets_by_id: dict[int, tuple[MemoryRow, str]] = {}
    for row in store.get_rows(MemoryRow, target.texts):
        erased_text = target.texts[row.id]
        if row.text in erased_text:
            targets_by_id[row.id] = (row, row.text)
        elif all(fragment in row.text for fragment in erased_text.split(ELLIPSIS_SEPARATOR)):
            targets_by_id[row.id] = (row, erased_text)
    for row, erased_text in _iter_duplicates(store, target):
        targets_by_id.setdefault(row.id, (row, erased_text))
    for row, erased_text in entry_updates.iter_linked_targets(store, list(targets_by_id.values())):
        targets_by_id.setdefault(row.id, (row, erased_text))
    for earlier_version in history.find_earlier_versions(store, [row for row, _ in targets_by_id.values()]):
        targets_by_id.setdefault(earlier_version.id, (earlier_version, earlier_version.text))
    return list(targets_by_id.values())


def _iter_duplicates(store: Store, target: PurgeTarget) -> Iterator[tuple[MemoryRow, str]]:
    """Yield the duplicates of the `target` texts. In a backup, a clause may still be part of its compound sentence."""
    texts = set(target.texts.values())
    if not 0 < len(texts) < MAX_PREFILTER_TEXTS:
        return
    canonical_texts = set(map(canonicalize_text, texts))
    longest_words = {max(re.findall(r"\w+", text) or [""], key=len) for text in texts}
    for row in memories.select_by_text_pattern(store, "|".join(longest_words)):
        if row.speaker not in target.speakers:
            continue
        duplicate_sentences = [
            sentence for sentence in split_sentences(row.text) if canonicalize_text(sentence) in canonical_texts
        ]
        if duplicate_sentences or canonicalize_text(row.text) in canonical_texts:
            yield row, ELLIPSIS_SEPARATOR.join(duplicate_sentences) or row.text
        elif clause := _find_contained_clause(row.annotated_text, texts):
            yield row, clause


def _find_contained_clause(annotated_text: AnnotatedText, texts: Iterable[str]) -> str | None:
    """Return the first of `texts` that could have been split from `annotated_text`, or None.

    If `annotated_text` is unparsed, return its sentences that contain the text instead.
    """
    for text in texts:
        contained_statements = annotated_text.find_excerpt_statements(text)
        if contained_statements and annotated_text.build_excerpt(contained_statements).text == text:
            return text
        if not annotated_text.parsed_clauses and all(
            fragment in annotated_text.text for fragment in text.split(ELLIPSIS_SEPARATOR)
        ):
            return ELLIPSIS_SEPARATOR.join(
                sentence
                for sentence in split_sentences(annotated_text.text)
                if text.split(ELLIPSIS_SEPARATOR)[-1] in sentence
            )
    return None


def _find_messages_by_speaker(store: Store, names: Sequence[str]) -> list[MessageRow]:
    speakers = message_queries.select_speakers(store) if names else []
    return message_queries.select_by_speakers(
        store, [speaker for speaker in speakers if any(contains_name(speaker, name) for name in names)]
    )


def _redact_source_messages(store: Store, plan: PurgePlan, speaker_messages: list[MessageRow]) -> None:
    """Reduce each message that produced a purged memory to the text of its retained memories."""
    ids = {row.message for row, _ in plan.get_edits(MemoryRow)} | {message.id for message in speaker_messages}
    retained_texts = defaultdict(list)
    for row in sorted(memories.select_by_messages(store, ids), key=lambda row: row.id):
        remainder = plan.get_latest_version(row)
        # The transcript stores only the beginning of pasted text.
        if remainder and row.role == "user" and row.kind != "passage":
            retained_texts[row.message].append(remainder.text)
    for message in store.get_rows(MessageRow, ids):
        _shorten_message(plan, message, retained_texts[message.id])


def _redact_paraphrasing_messages(store: Store, plan: PurgePlan, paraphrase_matcher: ParaphraseMatcher) -> None:
    fingerprints = {fingerprint for row, _ in plan.get_edits(MemoryRow) for fingerprint in row.fingerprints}
    paraphrasing_messages = []
    for message in message_queries.prefilter_messages(
        store,
        paraphrase_matcher.prefilter_pattern.pattern if paraphrase_matcher.prefilter_pattern else None,
        list(plan.erased_texts),
    ):
        if (MessageRow, message.id) in plan.edits:
            continue
        if not plan.erased_texts.keys().isdisjoint(message.source_memory_ids):
            plan.add_edit(message)
        elif message.text in paraphrase_matcher:
            paraphrasing_messages.append(message)
    same_text_rows = filter(
        None,
        map(
            plan.get_latest_version,
            memories.select_by_texts(store, {message.text for message in paraphrasing_messages}),
        ),
    )
    retained_texts = {row.text for row in same_text_rows if row.role == "user"}
    paraphrasing_messages = [message for message in paraphrasing_messages if message.text not in retained_texts]
    texts_by_fingerprint = defaultdict(list)
    for row in memories.select_by_fingerprints(
        store, {message.fingerprint for message in paraphrasing_messages} - fingerprints
    ):
        for fingerprint in row.fingerprints:
            texts_by_fingerprint[fingerprint].append(row.text)
    for message in paraphrasing_messages:
        message_sentences = split_sentences(message.text)
        retained_sentences = [
            sentence
            for sentence in message_sentences
            if sentence not in paraphrase_matcher
            or any(sentence in text or text in sentence for text in texts_by_fingerprint[message.fingerprint])
        ]
        if message.role == "assistant":
            plan.add_edit(message)
        elif len(retained_sentences) < len(message_sentences):
            _shorten_message(plan, message, retained_sentences)


def _shorten_message(plan: PurgePlan, message: MessageRow, retained_texts: list[str]) -> None:
    plan.add_edit(message, replace(message, text=ELLIPSIS_SEPARATOR.join(retained_texts)) if retained_texts else None)


def _propagate_message_edits(store: Store, plan: PurgePlan) -> None:
    """Erase the replies to edited messages, and clear the context text of the memories in the next turn.

    A reply may reveal a secret in any wording, and a memory stores the preceding question as its context text.
    """
    user_messages = [message for message, _ in plan.get_edits(MessageRow) if message.role == "user"]
    for reply in message_queries.select_replies(store, user_messages):
        plan.add_edit(reply)
    edited_messages = [message for message, _ in plan.get_edits(MessageRow)]
    for row in memories.select_by_messages(
        store, [message.id for message in edited_messages if message.role == "assistant"]
    ):
        if row.id not in plan.erased_texts:
            plan.erase_text(row, row.text)
    next_turn_keys = {(message.conversation, message.turn + 1) for message in edited_messages}
    for row in memories.select_with_context_text(
        store, {message.conversation for message in edited_messages if message.conversation}
    ):
        if (row.conversation, row.turn) in next_turn_keys and (remainder := plan.get_latest_version(row)):
            plan.add_edit(row, replace(remainder, context_text=""))


def drop_erased_referents(store: Store, plan: PurgePlan, retained_terms: RetainedTerms) -> None:
    """Remove the pronoun resolutions to names that no retained memory contains."""
    erased_texts = [plan.erased_texts[row.id] for row, _ in plan.get_edits(MemoryRow) if row.id in plan.erased_texts]
    erased_texts += [message.text for message, _ in plan.get_edits(MessageRow) if message.role == "user"]
    erased_terms = {
        term for term in set(extract_terms(" ".join(erased_texts))) if not retained_terms.count_occurrences(term)
    }
    if not erased_terms:
        return
    prefilter_pattern = (
        "|".join(re.escape(spelling) for term in erased_terms for spelling in get_term_prefixes(term))
        if len(erased_terms) < MAX_PREFILTER_TEXTS
        else ""
    )
    changed_ids = []
    for row in filter(None, map(plan.get_latest_version, memories.prefilter_parsed_rows(store, prefilter_pattern))):
        if names := [
            name for name in collect_referents(row.clauses) if not erased_terms.isdisjoint(extract_terms(name))
        ]:
            plan.add_edit(row, replace(row, clauses=remove_referents(row.clauses, names)))
            changed_ids.append(row.id)
    # Replies and lessons may contain the resolved referent of a pronoun.
    replies = message_queries.prefilter_messages(store, None, changed_ids) if changed_ids else []
    dependent_rows: list[MessageRow | LessonRow] = [*replies, *memories.select_lessons(store, changed_ids)]
    for dependent_row in dependent_rows:
        if not erased_terms.isdisjoint(extract_terms(dependent_row.text)):
            plan.add_edit(dependent_row)


def drop_empty_sources(store: Store, plan: PurgePlan) -> None:
    """Delete each source, and so its file name, when `plan` deletes the last row imported from it."""
    rows, messages = plan.get_edits(MemoryRow), plan.get_edits(MessageRow)
    source_ids = {row.source for row, remainder in (*rows, *messages) if row.source and not remainder}
    if not source_ids:
        return
    source_ids -= memories.select_used_source_ids(
        store, excluded_ids=[row.id for row, remainder in rows if not remainder]
    )
    source_ids -= message_queries.select_used_source_ids(
        store, excluded_ids=[row.id for row, remainder in messages if not remainder]
    )
    for source in store.get_rows(SourceRow, source_ids):
        remainder = plan.get_latest_version(source)
        # Keep a path that contained the value in masked form. Otherwise `sync` would import the file as new.
        is_masked = remainder and remainder.path != source.path
        plan.add_edit(source, replace(remainder, is_undone=True) if remainder and is_masked else None)
