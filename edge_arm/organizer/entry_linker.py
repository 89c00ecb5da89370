"""Extract the entries of a new memory, and link its updates to the entries that they refer to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, time, timedelta

from dateutil import rrule

from edge_arm.nlu import rules
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.nlu.labels import ADDITION_INTENTS, AMOUNT_INTENTS, REMOVAL_INTENTS
from edge_arm.organizer import completion, entry_fields
from edge_arm.organizer.entry_state import EntryCollection, EntryState, is_linkable_row
from edge_arm.records import SHOPPING_LIST_NAME, TASK_LIST_NAME
from edge_arm.relations.entry_updates import FINISHED_DAY
from edge_arm.storage.rows import EntryUpdate, MemoryRow
from edge_arm.temporal.time_expression import TimeExpression
from edge_arm.text.amounts import parse_amounts
from edge_arm.text.annotations import Clause, EntrySpan
from edge_arm.text.tokens import extract_terms

_FOLLOW_UP_WINDOW_SECONDS = 1800
_MAX_SCORED_CANDIDATES, _MAX_IMPLICIT_CANDIDATES = 10, 3
_MAX_RECENT_ENTRIES = 300
_NAME_MATCH_LOGIT_BONUS = 3
"""Added to the cross-encoder logit of an entry that the clause mentions by name."""
_MIN_IMPLICIT_COMPLETION_LOGIT = 1
"""The logit above which a statement such as "finished Dune last night" implicitly completes an entry."""


class EntryLinker:
    """Links rows to entries. The entry collection is updated in place, so one instance can link an entire import."""

    def __init__(
        self, entry_collection: EntryCollection, cross_encoder: CrossEncoder, list_name: str | None = None
    ) -> None:
        """`list_name` is the list that the user specified in reply to a clarification question."""
        self._entry_collection, self._cross_encoder, self._list_name = entry_collection, cross_encoder, list_name

    def link_row(self, row: MemoryRow) -> MemoryRow:
        if not is_linkable_row(row):
            return replace(row, organizer_category="amounts" if _has_amounts(row) else "")
        clauses, updates = list(row.clauses), list(row.updates)
        for clause_index, clause in enumerate(row.clauses):
            clause_updates = list(self._iter_updates(row, clause, clause_index))
            self._entry_collection.add_updates(replace(row, updates=tuple(clause_updates)))
            updates += clause_updates
            first_number = self._entry_collection.get_next_number(row.fingerprints[0])
            is_update = bool(clause_updates) and clause.intent not in ADDITION_INTENTS
            entry_spans = [] if is_update else self._find_entry_spans(replace(row, clauses=tuple(clauses)), clause)
            clauses[clause_index] = clause._replace(
                entry_spans=tuple(
                    entry_span._replace(number=first_number + i) for i, entry_span in enumerate(entry_spans)
                )
            )
            self._entry_collection.add_entries(
                replace(
                    row,
                    clauses=(
                        *(earlier_clause._replace(entry_spans=()) for earlier_clause in clauses[:clause_index]),
                        *clauses[clause_index:],
                    ),
                )
            )
        row = replace(row, clauses=tuple(clauses), updates=tuple(updates))
        has_entries = bool(updates) or any(clause.entry_spans for clause in clauses)
        if has_entries and _has_amounts(row):
            return replace(row, organizer_category="both")
        return replace(row, organizer_category="entries" if has_entries else "amounts" if _has_amounts(row) else "")

    def _find_entry_spans(self, row: MemoryRow, clause: Clause) -> list[EntrySpan]:
        if clause.intent in ADDITION_INTENTS:
            return self._find_new_item_spans(row, clause)
        time_expression = (
            entry_fields.try_parse_entry_time(row, clause) if clause.intent in ("event", "event_move", "fact") else None
        )
        item_entities = [entity for entity in clause.entities if entity.kind == "item"]
        if clause.intent == "remind":
            start = item_entities[0].start if item_entities else entry_fields.find_task_start(row.text, clause)
            return [EntrySpan(0, "reminder", start, clause.end)]
        if time_expression and (clause.intent != "fact" or _is_agenda_fact(time_expression, row)):
            start, end = row.annotated_text.split_statements(split_coordinated=False)[row.clauses.index(clause)].spans[
                0
            ]
            return [EntrySpan(0, "event", start, end, last_day=entry_fields.get_last_day_ordinal(time_expression))]
        return []

    def _find_new_item_spans(self, row: MemoryRow, clause: Clause) -> list[EntrySpan]:
        """Return the entry spans of the items in `clause`, skipping items that are already open on the list."""
        list_name = self._select_list(row, clause)
        open_item_keys = {
            entry_state.terms for entry_state in self._entry_collection.group_items_by_list().get(list_name, ())
        }
        entry_spans, is_timed = [], clause.intent != "task_add" or bool(entry_fields.try_parse_entry_time(row, clause))
        for start, end in entry_fields.find_item_spans(row, clause):
            entry_span = EntrySpan(0, "item", start, end, list_name, is_timed=is_timed)
            key = frozenset(extract_terms(entry_fields.build_label(row.annotated_text, clause, entry_span)))
            if key and key not in open_item_keys:
                entry_spans.append(entry_span)
                open_item_keys.add(key)
        return entry_spans

    def _select_list(self, row: MemoryRow, clause: Clause) -> str:
        if list_name := self._find_mentioned_list(row, clause):
            return list_name
        is_task, clause_terms = (
            clause.intent == "task_add",
            set(extract_terms(row.annotated_text.get_span_text(clause))),
        )
        recent_items = [
            entry_state
            for entry_state in self._entry_collection.get_all_states()[-_MAX_RECENT_ENTRIES:]
            if entry_state.entry_span.kind == "item"
        ]
        readded_items = [
            entry_state for entry_state in recent_items if not entry_state.is_open and entry_state.terms <= clause_terms
        ]
        for entry_state in [*self._find_recent_items(row)[-1:], *readded_items[-1:]]:
            if entry_state.list_name != (SHOPPING_LIST_NAME if is_task else TASK_LIST_NAME) and (
                not is_task or entry_state.clause.intent == "task_add"
            ):
                return entry_state.list_name
        return TASK_LIST_NAME if is_task else SHOPPING_LIST_NAME

    def _find_mentioned_list(self, row: MemoryRow, clause: Clause) -> str | None:
        """Return the list mentioned in `clause`, or else in the nearest clause of `row` that mentions a list."""
        known_names = list(self._entry_collection.group_items_by_list())
        if clause.intent in ADDITION_INTENTS and (title := entry_fields.extract_list_title(row, clause)):
            return entry_fields.resolve_list_name(title, known_names) or title
        for other_clause in sorted(row.clauses, key=lambda other_clause: abs(other_clause.start - clause.start)):
            for name in (
                row.annotated_text.get_span_text(entity) for entity in other_clause.entities if entity.kind == "list"
            ):
                if entry_fields.normalize_list_name(name) and (
                    other_clause == clause
                    or other_clause.intent != ("list_add" if clause.intent == "task_add" else "task_add")
                ):
                    return entry_fields.resolve_list_name(name, known_names) or name.removesuffix(" list")
        return self._list_name

    def _find_recent_items(self, row: MemoryRow) -> list[EntryState]:
        """Return the items recently added or completed in the conversation of `row`, oldest first."""
        item_changes = [
            (source_row.message, position, entry_state)
            for position, entry_state in enumerate(self._entry_collection.get_all_states()[-_MAX_RECENT_ENTRIES:])
            for source_row in (entry_state.row, *(update_row for update_row, _ in entry_state.updates))
            if entry_state.entry_span.kind == "item" and source_row.conversation == row.conversation
            if abs(row.at - source_row.at) < _FOLLOW_UP_WINDOW_SECONDS
        ]
        return [entry_state for *_, entry_state in sorted(item_changes, key=lambda item_change: item_change[:2])]

    def _iter_updates(self, row: MemoryRow, clause: Clause, clause_index: int) -> Iterator[EntryUpdate]:
        if clause.intent in ("event_move", "event_cancel", "correct"):
            new_time = entry_fields.parse_updated_time(row, clause)
            is_move = clause.intent != "event_cancel"
            if (new_time or not is_move) and not row.replaces and (entry_state := self._resolve_event(row, clause)):
                if is_move:
                    last_day = entry_state.compute_rescheduled_last_day(new_time, row.local_time.replace(tzinfo=None))
                    yield EntryUpdate("moved", *entry_state.address, clause_index, value=last_day)
                else:
                    yield EntryUpdate(
                        "cancelled",
                        *entry_state.address,
                        clause_index,
                        value=0 if entry_state.is_recurring and new_time else FINISHED_DAY,
                    )
        elif clause.intent in (*REMOVAL_INTENTS, "fact", "episode", "amount"):
            is_completion = clause.intent not in ("list_remove", "list_clear")
            finders_by_intent = {
                "list_clear": self._find_cleared_entries,
                "list_done": self._find_explicit_completions,
                "list_remove": self._find_explicit_completions,
            }
            for entry_state in finders_by_intent.get(clause.intent, self._find_implicit_completions)(row, clause):
                last_day = 0 if entry_state.is_recurring and is_completion else FINISHED_DAY
                occurrence = 0 if last_day else completion.select_occurrence(entry_state, row.local_time)
                yield EntryUpdate(
                    "done" if is_completion else "removed",
                    *entry_state.address,
                    clause_index,
                    value=last_day,
                    occurrence=occurrence,
                )

    def _find_cleared_entries(self, row: MemoryRow, clause: Clause) -> list[EntryState]:
        items_by_list = {name: items for name, items in self._entry_collection.group_items_by_list().items() if items}
        recent_list_names = [entry_state.list_name for entry_state in self._find_recent_items(row)[-1:]]
        name = self._find_mentioned_list(row, clause) or "".join(
            recent_list_names or (items_by_list if len(items_by_list) == 1 else ())
        )
        return items_by_list.get(name, [])

    def _find_implicit_completions(self, row: MemoryRow, clause: Clause) -> list[EntryState]:
        """Return the entries that a statement completes implicitly. It must contain half of an entry's terms."""
        clause_text = _resolve_clause_text(row, clause)
        clause_terms = set(extract_terms(clause_text))
        entry_states = [
            entry_state
            for entry_state in self._entry_collection.find_open_by_terms(clause_terms)
            if entry_state.row.id != row.id
        ]
        candidates = [
            entry_state
            for entry_state in entry_states
            if 2 * len(clause_terms & entry_state.terms) >= len(entry_state.terms)
        ][:_MAX_IMPLICIT_CANDIDATES]
        return [
            entry_state
            for entry_state in candidates
            if self._score_completion(entry_state, clause_text) > _MIN_IMPLICIT_COMPLETION_LOGIT
            and not _is_on_multiple_lists(entry_state, entry_states)
        ]

    def _find_explicit_completions(self, row: MemoryRow, clause: Clause) -> list[EntryState]:
        clause_text, list_name = _resolve_clause_text(row, clause), self._find_mentioned_list(row, clause)
        clause_terms = set(extract_terms(clause_text))
        entry_states = [
            entry_state
            for entry_state in self._entry_collection.get_open_states("item", "reminder")[::-1]
            if entry_state.row.id != row.id
        ]
        entry_states = [
            entry_state for entry_state in entry_states if not list_name or entry_state.list_name == list_name
        ]
        if not clause_terms - {"now"}:
            return self._find_referenced_entries(row, entry_states)
        entities = (entity for entity in clause.entities if entity.kind in ("item", "who", "ref"))
        entity_term_sets = [
            frozenset(
                extract_terms(
                    entity_span.referent if entity_span.kind == "ref" else row.annotated_text.get_span_text(entity_span)
                )
            )
            for entity_span in entities
        ]
        exact_matches = set(entity_term_sets).intersection(entry_state.terms for entry_state in entry_states)
        matches = []
        # Include entries with no shared terms: "got everything but the suet" mentions none of the completed items.
        for entry_state in sorted(entry_states, key=lambda entry_state: -len(clause_terms & entry_state.terms))[
            : _MAX_SCORED_CANDIDATES + len(entity_term_sets)
        ]:
            shared_terms = entry_state.terms & clause_terms
            if shared_terms and entry_state.terms not in exact_matches and shared_terms <= set().union(*exact_matches):
                continue  # Skip "butter" when "peanut butter" matched exactly.
            is_named = (
                any(entity_terms and entity_terms <= entry_state.terms for entity_terms in entity_term_sets)
                or entry_state.terms <= clause_terms
            )
            if self._score_completion(entry_state, clause_text) + _NAME_MATCH_LOGIT_BONUS * is_named > (
                0 if shared_terms else _MIN_IMPLICIT_COMPLETION_LOGIT
            ):
                matches.append(entry_state)
        return [entry_state for entry_state in matches if not _is_on_multiple_lists(entry_state, entry_states)]

    def _score_completion(self, entry_state: EntryState, clause_text: str) -> float:
        """Return the logit that `clause_text` completes the entry, using the phrasing of the training data."""
        verb = "get" if entry_state.clause.intent == "list_add" else "do"
        return (
            self._cross_encoder.score_supersession(f"still to {verb}: {entry_state.label}", clause_text)
            if self._cross_encoder.is_ready()
            else -1
        )

    def _find_referenced_entries(self, row: MemoryRow, entry_states: list[EntryState]) -> list[EntryState]:
        """Resolve a bare "done that" to a recently delivered reminder, or else to the most recent open item."""
        delivered_reminders = [
            state
            for state in entry_states
            if any(
                update.kind == "rung" and 0 <= row.at - update.at < _FOLLOW_UP_WINDOW_SECONDS
                for _, update in state.updates
            )
        ]
        return (
            delivered_reminders[:1]
            or [entry_state for entry_state in self._find_recent_items(row) if entry_state.is_open][-1:]
        )

    def _resolve_event(self, row: MemoryRow, clause: Clause) -> EntryState | None:
        resolved_text, now = row.annotated_text.resolve_references(), row.local_time.replace(tzinfo=None)
        time_terms = set(extract_terms(entry_fields.extract_time_text(row, clause)))
        # Terms in the literal text take precedence over resolved pronouns.
        message_terms = set(extract_terms(row.text)) - time_terms
        entry_states = [
            state
            for state in self._entry_collection.get_all_states()
            if state.entry_span.kind != "item" and state.row.id != row.id
        ]
        entry_states = [
            state
            for state in entry_states[::-1]
            if state.updates or not state.entry_span.last_day or state.entry_span.last_day >= now.toordinal()
        ]
        entry_states = [entry_state for entry_state in entry_states if entry_state.is_open]
        if not any(message_terms & entry_state.terms for entry_state in entry_states):
            message_terms = set(extract_terms(resolved_text)) - time_terms
        entity_terms = set(
            extract_terms(
                " ".join(
                    row.annotated_text.get_span_text(entity_span)
                    for entity_span in clause.entities
                    if entity_span.kind in ("item", "who")
                )
            )
        )
        entity_terms -= rules.ENTRY_KIND_TERMS
        if not entity_terms and clause.intent == "correct":  # For example, "Make that half 9."
            return next((entry_state for entry_state in entry_states[:1] if _is_follow_up(row, entry_state.row)), None)
        if (
            clause.intent == "event_cancel"
            and (time_expression := entry_fields.parse_updated_time(row, clause))
            and time_expression.day
        ):
            range_start, range_end = (
                datetime.combine(day, time())
                for day in (time_expression.day, time_expression.last_day or time_expression.day)
            )
            entry_states = [
                state
                for state in entry_states
                if message_terms & state.terms and state.get_occurrences(range_start, range_end + timedelta(1))
            ] or entry_states
        entry_states.sort(key=lambda entry_state: -len(message_terms & entry_state.terms))
        matches = [entry_state for entry_state in entry_states if entity_terms and entity_terms <= entry_state.terms]
        if len(matches) == 1 and clause.intent != "correct":
            return matches[0]
        scores = {
            entry_state: self._cross_encoder.score_supersession(
                entry_state.row.annotated_text.resolve_references(), resolved_text
            )
            * self._cross_encoder.is_ready()
            + _NAME_MATCH_LOGIT_BONUS * len(message_terms & entry_state.terms) ** 0.5
            + _NAME_MATCH_LOGIT_BONUS
            * (clause.intent != "correct" and bool(entry_state.terms) and entry_state.terms <= message_terms)
            for entry_state in entry_states[: _MAX_SCORED_CANDIDATES // 2]
        }
        best_match = max(scores, key=scores.__getitem__, default=None)
        return best_match if best_match and scores[best_match] > 1 else None


def _is_follow_up(row: MemoryRow, earlier_row: MemoryRow) -> bool:
    """Return whether at most one turn separates `row` from `earlier_row` in the same conversation."""
    return row.conversation == earlier_row.conversation and 0 < row.turn - earlier_row.turn <= 2


def _resolve_clause_text(row: MemoryRow, clause: Clause) -> str:
    return row.annotated_text.resolve_references(
        [
            statement
            for statement in row.annotated_text.split_statements(split_coordinated=False)
            if statement.clause == clause
        ]
    )


def _is_on_multiple_lists(entry_state: EntryState, entry_states: list[EntryState]) -> bool:
    """Return whether another list has an item with the same terms. The chat then asks for clarification."""
    other_list_states = (
        other_state
        for other_state in entry_states
        if other_state.list_name and entry_state.list_name and other_state.list_name != entry_state.list_name
    )
    return any(other_state.terms == entry_state.terms for other_state in other_list_states)


def _is_agenda_fact(time_expression: TimeExpression, row: MemoryRow) -> bool:
    """Return whether a fact with `time_expression` is in the future or recurs less often than daily."""
    if time_expression.rule:
        return dict(time_expression.rule)["freq"] in (rrule.YEARLY, rrule.MONTHLY, rrule.WEEKLY)
    return bool(
        row.date_range
        and time_expression.day
        and row.date_range[0] >= row.local_time.date().toordinal()
        and time_expression.day > row.local_time.date()
    )


def _has_amounts(row: MemoryRow) -> bool:
    clauses: Sequence[Clause] = [
        clause for clause in row.clauses if clause.intent in (*AMOUNT_INTENTS, "correct", "list_done")
    ]
    return any(parse_amounts(row.annotated_text.get_span_text(clause)) for clause in clauses)
