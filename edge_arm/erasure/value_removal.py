"""Remove secret values from every row that still contains them after the target memories are deleted."""

from collections.abc import Sequence
from dataclasses import replace

from edge_arm.erasure.plan import PurgePlan
from edge_arm.erasure.tombstones import line_hashes
from edge_arm.nlu.secret_values import SecretValue, redact_spans
from edge_arm.storage.queries import memories
from edge_arm.storage.queries import messages as message_queries
from edge_arm.storage.rows import LessonRow, MemoryRow, MessageRow, SourceRow, TextRowT
from edge_arm.storage.source_paths import mask_label
from edge_arm.storage.store import Store
from edge_arm.text.annotated_text import collect_referents, remove_referents
from edge_arm.text.sentences import Span, find_sentence_spans

_VALUE_BATCH_SIZE = 50


def plan_value_removal(
    store: Store, plan: PurgePlan, values: Sequence[SecretValue], *, include_coincidental: bool = False
) -> None:
    """Add edits to `plan` that remove `values`.

    With `include_coincidental`, also remove coincidental and near matches.
    """
    plan.values = list(values)
    for value_batch in _split_into_batches(values):
        prefilter_pattern = "|".join(value.prefilter_pattern for value in value_batch)
        rows, messages = (
            memories.select_by_any_field(store, prefilter_pattern),
            message_queries.select_by_any_field(store, prefilter_pattern),
        )
        _ValueRedactor(plan, value_batch, include_coincidental).redact_rows(store, rows, messages)


def count_rows_with_values(store: Store, plan: PurgePlan, *, include_coincidental: bool) -> int:
    """Count the affected rows that still contain a value to remove after `plan` has been committed."""
    max_memory_id = store.get_highest_ids()[MemoryRow.TABLE]  # The remainder of a target memory has a new id.
    ids = {
        *range(max_memory_id - len(plan.erased_texts) + 1, max_memory_id + 1),
        *(row.id for row, _ in plan.get_edits(MemoryRow)),
    }
    rows = store.get_rows(MemoryRow, ids.union(row.id for row in plan.retained_rows))
    verification_plan, messages = (
        PurgePlan(),
        store.get_rows(MessageRow, [message.id for message, _ in plan.get_edits(MessageRow)]),
    )
    for value_batch in _split_into_batches(plan.values):
        _ValueRedactor(verification_plan, value_batch, include_coincidental).redact_rows(store, rows, messages)
    return len(verification_plan.edits)


def _split_into_batches(values: Sequence[SecretValue]) -> list[Sequence[SecretValue]]:
    return [values[start : start + _VALUE_BATCH_SIZE] for start in range(0, len(values), _VALUE_BATCH_SIZE)]


class _ValueRedactor:
    def __init__(self, plan: PurgePlan, values: Sequence[SecretValue], include_coincidental: bool) -> None:
        self._plan, self._values, self._include_coincidental = plan, values, include_coincidental

    def redact_rows(self, store: Store, rows: list[MemoryRow], messages: list[MessageRow]) -> None:
        plan = self._plan
        for row in rows:
            self._redact_memory(row)
        retained_fingerprints = {fingerprint for row in plan.retained_rows for fingerprint in row.fingerprints}
        retained_ids = {row.id for row in plan.retained_rows}
        for message in messages:
            has_retained_memory = message.fingerprint in retained_fingerprints or not retained_ids.isdisjoint(
                message.source_memory_ids
            )
            self._redact_message(message, skip_coincidental=has_retained_memory)
        for lesson in store.get_rows(LessonRow):
            spans = self._find_spans(lesson.text, skip_coincidental=lesson.memory in retained_ids)
            if spans or self._find_label_spans(lesson.conversation or ""):
                plan.add_edit(lesson)
        for source in store.get_rows(SourceRow):
            remainder = plan.get_latest_version(source)
            if remainder and (
                self._find_label_spans(remainder.path) or self._find_label_spans(remainder.user_name or "")
            ):
                plan.add_edit(
                    source,
                    replace(
                        remainder,
                        path=self._mask_label(remainder.path),
                        user_name=remainder.user_name and self._mask_label(remainder.user_name),
                    ),
                )
        watched_directories = (
            store.meta.watched_directories if plan.watched_directories is None else plan.watched_directories
        )
        if any(map(self._find_label_spans, watched_directories)):
            plan.watched_directories = tuple(map(self._mask_label, watched_directories))

    def _redact_memory(self, row: MemoryRow) -> None:
        if not (remainder := self._plan.get_latest_version(row)):
            return
        if row.kind == "passage":
            text = self._redact_passage(row, remainder)
        # The rest of a reply may also reveal the value.
        elif row.role == "assistant" and not row.source:
            text = "" if self._find_spans(remainder.text) else remainder.text
        else:
            text = redact_spans(remainder.text, self._find_spans(remainder.text, skip_coincidental=row.role == "user"))
        erased_referents = [name for name in collect_referents(remainder.clauses) if self._find_spans(name)]
        clauses = remove_referents(remainder.clauses, erased_referents) if text == remainder.text else ()
        context_text = redact_spans(remainder.context_text, self._find_spans(remainder.context_text))
        edited_row = self._mask_row_labels(replace(remainder, text=text, context_text=context_text, clauses=clauses))
        if not text:
            self._plan.erase_text(row, row.text)
            return
        if edited_row != remainder:
            self._plan.add_edit(row, edited_row)
        if any(value.find_partial_matches(text) for value in self._values):
            self._plan.retained_rows.append(edited_row)

    def _redact_passage(self, row: MemoryRow, remainder: MemoryRow) -> str:
        """Return the passage text with the values removed as whole words, as a re-import of its
        file would remove them.
        """
        if not self._find_spans(remainder.text, skip_coincidental=True):
            return remainder.text
        erased_indexes = self._plan.erased_word_indexes.setdefault(row.id, set())
        erased_indexes |= line_hashes.find_word_indexes(row.text, self._find_spans(row.text, skip_coincidental=True))
        return line_hashes.remove_words(row.text, erased_indexes)

    def _redact_message(self, message: MessageRow, *, skip_coincidental: bool) -> None:
        if not (remainder := self._plan.get_latest_version(message)):
            return
        text = redact_spans(remainder.text, self._find_spans(remainder.text, skip_coincidental=skip_coincidental))
        if message.role == "assistant" and not message.source and text != remainder.text:
            text = ""
        unsupported_terms = tuple(word for word in remainder.unsupported_terms if not self._find_spans(word))
        edited_row = self._mask_row_labels(replace(remainder, text=text, unsupported_terms=unsupported_terms))
        if edited_row != remainder:
            self._plan.add_edit(message, edited_row if text else None)

    def _find_spans(self, text: str, *, skip_coincidental: bool = False) -> list[Span]:
        """Return the spans of the values in `text`.

        With `skip_coincidental`, skip coincidental matches of short values.
        """
        if self._include_coincidental:
            return [
                span for value in self._values for span in value.find_partial_matches(text) + value.find_spans(text)
            ]
        all_spans = []
        for value in self._values:
            spans = value.find_spans(text)
            for sentence_start, sentence_end in find_sentence_spans(text) if skip_coincidental and spans else ():
                if value.is_coincidental_match(text[sentence_start:sentence_end]):
                    spans = [span for span in spans if not sentence_start <= span[0] < sentence_end]
            all_spans += spans
        return all_spans

    def _mask_row_labels(self, row: TextRowT) -> TextRowT:
        speaker, conversation, ref = (
            label and self._mask_label(label) for label in (row.speaker, row.conversation, row.ref)
        )
        return replace(row, speaker=speaker, conversation=conversation, ref=ref)

    def _mask_label(self, label: str) -> str:
        return mask_label(label, self._find_label_spans(label))

    def _find_label_spans(self, label: str) -> list[Span]:
        """Return the spans of the values in `label`.

        Ids and paths often contain a short value by coincidence, so a short value must be delimited.
        """

        def is_delimited(start: int, end: int) -> bool:
            return label[start:end].isalnum() and not (
                label[start - 1 : start].isalnum() or label[end : end + 1].isalnum()
            )

        return [
            span
            for value in self._values
            for span in value.find_spans(label)
            if not value.is_short or value.kind == "name" or is_delimited(*span)
        ]
