"""Derive an entry's label, time and list name from the entity spans of a clause."""

import re
from contextlib import suppress
from itertools import pairwise

from rapidfuzz.distance import OSA

from edge_arm.nlu import rules
from edge_arm.records import SHOPPING_LIST_NAME, TASK_LIST_NAME
from edge_arm.storage.rows import MemoryRow
from edge_arm.temporal.normalization import has_exclusion, remove_frequency_adjectives
from edge_arm.temporal.parser import apply_recurrence_end, parse_time
from edge_arm.temporal.time_expression import InvalidTimeError, TimeExpression
from edge_arm.text.annotated_text import AnnotatedText
from edge_arm.text.annotations import Clause, EntitySpan, EntrySpan
from edge_arm.text.sentences import Span
from edge_arm.text.tokens import extract_terms, tokenize_words

_LIST_SEGMENT_PATTERN = re.compile(r"(?:[^,;]|,(?=\d))+")


def build_label(annotated_text: AnnotatedText, clause: Clause, entry_span: EntrySpan) -> str:
    """Return the text of `entry_span` without time expressions and leading or trailing stop words."""
    text, position = "", entry_span.start
    for entity in clause.entities:
        if entry_span.start <= entity.start < entry_span.end and entity.kind == "time" and clause.intent != "list_add":
            text += _trim_stop_words(annotated_text.text[position : entity.start], trim_start=False) + " "
            position = entity.end
        elif entry_span.start <= entity.start < entry_span.end and entity.kind == "ref" and entity.referent:
            text += annotated_text.text[position : entity.start] + entity.referent
            position = entity.end
    text = " ".join((text + annotated_text.text[position : entry_span.end]).split())
    if clause.intent != "list_add":
        text = _trim_stop_words(text, trim_start=entry_span.kind == "event")
    if entry_span.kind == "event" and clause.topic and clause.topic not in text:
        text = f"{clause.topic}: {text}"
    return text.strip(" ,.:;!-") or annotated_text.get_span_text(entry_span)


def extract_list_title(row: MemoryRow, clause: Clause) -> str:
    """Return the list title, such as "packing for Madeira" in "Start a packing list for Madeira: hat, boots"."""
    colon_index = row.text.find(":", clause.start, clause.end)
    name_entities = [
        entity_span
        for entity_span in clause.entities
        if entity_span.kind in ("list", "item") and entity_span.end <= colon_index
    ]
    if not name_entities or not normalize_list_name(
        title := row.text[name_entities[0].start : colon_index].replace(" list", "").strip()
    ):
        return ""
    return title


def find_item_spans(row: MemoryRow, clause: Clause) -> list[Span]:
    """Return the item spans in `clause`, using commas to complete the parser's entity spans.

    The parser may miss an item in a long enumeration, or tag only part of an item.
    """
    text, colon_index = row.text, row.text.find(": ", clause.start, clause.end)
    tagged_items, tagged_people = (
        [entity_span for entity_span in clause.entities if entity_span.kind == kind and entity_span.start > colon_index]
        for kind in ("item", "who")
    )
    item_entities = (
        sorted([*tagged_items, *tagged_people], key=lambda entity_span: entity_span.start)
        if len(tagged_people) > len(tagged_items) or colon_index > 0
        else tagged_items
    )
    if clause.intent == "task_add":
        item_entities = tagged_items
    item_entities = item_entities or [entity for entity in clause.entities if entity.kind == "ref" and entity.referent]
    has_list = any(entity.kind == "list" for entity in clause.entities)
    if not item_entities and colon_index < 0:
        return [(find_task_start(text, clause), clause.end)] if clause.intent == "task_add" and not has_list else []
    region_start = colon_index + 2 if colon_index > 0 else item_entities[0].start
    region_end = (
        clause.end if colon_index > 0 or (clause.intent == "task_add" and not has_list) else item_entities[-1].end
    )
    remainder = text[region_end : clause.end].rstrip(".!")
    # Extend the last item by the one remaining word.
    if (
        len(tokenize_words(remainder)) == len(extract_terms(remainder)) == 1
        and item_entities[-1] == clause.entities[-1]
    ):
        region_end = clause.end
        item_entities[-1] = item_entities[-1]._replace(end=region_end)
    spans: list[Span] = []
    for segment in _LIST_SEGMENT_PATTERN.finditer(text, region_start, region_end):
        segment_spans = [
            (entity_span.start, entity_span.end)
            for entity_span in item_entities
            if segment.start() <= entity_span.start < segment.end()
        ]
        if clause.intent == "task_add" or not segment_spans:
            starts = [
                segment.start(),
                *(
                    next_span[0]
                    for previous_span, next_span in pairwise(segment_spans)
                    if "and" in tokenize_words(text[previous_span[1] : next_span[0]])
                ),
            ]
            segment_spans = list(pairwise([*starts, segment.end()]))
        spans += [_trim_conjunctions(text, start, min(end, segment.end())) for start, end in segment_spans]
    return [span for span in spans if extract_terms(text[slice(*span)])]


def split_comma_spans(text: str) -> list[Span]:
    return [
        _trim_conjunctions(text, *segment.span())
        for segment in _LIST_SEGMENT_PATTERN.finditer(text)
        if segment[0].strip(" .!")
    ]


def get_last_day_ordinal(time_expression: TimeExpression | None) -> int:
    """Return the last day as a date ordinal, or 0 if `time_expression` recurs indefinitely or has no day."""
    day = time_expression and (
        dict(time_expression.rule).get("until")
        if time_expression.rule
        else time_expression.last_day or time_expression.day
    )
    return day.toordinal() if day else 0


def find_task_start(text: str, clause: Clause) -> int:
    """Return the offset after the "to" of "remind me to". Used when the parser tagged no item."""
    offset = text.find(" to ", clause.start, clause.end)
    return clause.start if offset < 0 else offset + len(" to ")


def _trim_conjunctions(text: str, start: int, end: int) -> Span:
    segment = text[start:end].strip(" .!").removeprefix("and ").removesuffix(" and")
    start = text.index(segment, start)
    return start, start + len(segment)


def extract_time_text(row: MemoryRow, clause: Clause) -> str:
    """Join the time entities, each with a preceding word that the parser may omit, such as "at" in "at 5"."""
    return " ".join(_extract_text_with_prefix(row.text, entity) for entity in _find_time_entities(row, clause))


def parse_entry_time(row: MemoryRow, clause: Clause, *, is_reminder: bool = False) -> TimeExpression | None:
    """Parse the time of the entry in `clause`. Raises InvalidTimeError for a nonexistent date or time."""
    reference_time, clause_text = row.local_time.replace(tzinfo=None), row.annotated_text.get_span_text(clause)
    if clause.intent in ("remind", "task_add"):
        for item in (
            row.annotated_text.get_span_text(entity_span)
            for entity_span in clause.entities
            if entity_span.kind == "item"
        ):
            clause_text = clause_text.replace(item, remove_frequency_adjectives(item))
    is_yearly = not rules.YEARLY_EVENT_TERMS.isdisjoint(extract_terms(clause_text))
    time_expression = parse_time(extract_time_text(row, clause), reference_time, yearly=is_yearly)
    is_day_missing = (not time_expression or not time_expression.day) and clause.intent != "fact"
    # The parser may have tagged only part of the time expression.
    if is_day_missing or (time_expression and time_expression.rule and has_exclusion(clause_text)):
        time_expression = (
            clause_time
            if (clause_time := parse_time(clause_text, reference_time, yearly=is_yearly)) and clause_time.day
            else time_expression
        )
    return (
        apply_recurrence_end(
            time_expression.resolve_date(reference_time, soonest=is_reminder), clause_text, reference_time
        )
        if time_expression
        else None
    )


def try_parse_entry_time(row: MemoryRow, clause: Clause, *, is_reminder: bool = False) -> TimeExpression | None:
    with suppress(InvalidTimeError):
        return parse_entry_time(row, clause, is_reminder=is_reminder)
    return None


def parse_updated_time(row: MemoryRow, clause: Clause) -> TimeExpression | None:
    """Parse the time in a rescheduling or cancellation clause. Fields that the text omits stay unset."""
    time_entities = _find_time_entities(row, clause)
    new_time_entities = [
        entity_span
        for entity_span in time_entities
        if _extract_text_with_prefix(row.text, entity_span).split()[0].lower() not in rules.OLD_TIME_MARKERS
    ]
    time_text = " ".join(
        _extract_text_with_prefix(row.text, entity) for entity in (new_time_entities or time_entities)
    ) or row.annotated_text.get_span_text(clause)
    prefix, separator, suffix = f" {time_text.lower()}".partition(" not ")[0].rpartition(" to ")
    reference_time = row.local_time.replace(tzinfo=None)
    with suppress(InvalidTimeError):
        return (
            parse_time(separator + suffix, reference_time) if clause.intent == "event_move" else None
        ) or parse_time(prefix + separator + suffix, reference_time)
    return None


def normalize_list_name(name: str) -> frozenset[str]:
    """Return a comparison key that is equal for synonyms such as "the Shopping list" and "groceries"."""
    name_terms = set(extract_terms(name)) - {"list"}
    if rules.is_task_list_name(name):
        return frozenset([TASK_LIST_NAME])
    return next(
        (
            frozenset([canonical_name])
            for canonical_name, synonyms in rules.LIST_SYNONYMS.items()
            if name_terms and name_terms <= synonyms
        ),
        frozenset(name_terms),
    )


def resolve_list_name(name: str, known_names: list[str]) -> str | None:
    """Return the known list that `name` refers to, allowing typos and partial names.

    For example, "the card list" resolves to the Christmas card list if there is no closer match.
    """
    key = normalize_list_name(name)
    partial_matches = [
        candidate
        for candidate in known_names
        if key and (key < normalize_list_name(candidate) or normalize_list_name(candidate) < key)
    ]
    typo_matches = [
        candidate
        for candidate in (*known_names, SHOPPING_LIST_NAME)
        if _is_typo_of(name.lower().removesuffix(" list"), candidate.lower())
    ]
    return find_equivalent_list(name, known_names) or next(iter([*typo_matches, *partial_matches[::-1]]), None)


def find_equivalent_list(name: str, known_names: list[str]) -> str | None:
    """Return the list whose normalized name equals the normalized `name`, or None."""
    return next(
        (
            candidate
            for candidate in (*known_names, SHOPPING_LIST_NAME, TASK_LIST_NAME)
            if normalize_list_name(candidate) == normalize_list_name(name)
        ),
        None,
    )


def _is_typo_of(input_name: str, name: str) -> bool:
    """Return whether `input_name` is one edit from `name`. Digits must match: "week 2" is not "week 1"."""
    has_different_digits = list(filter(str.isdigit, input_name)) != list(filter(str.isdigit, name))
    return len(name) > 5 and OSA.distance(input_name, name) == 1 and not has_different_digits


def _find_time_entities(row: MemoryRow, clause: Clause) -> list[EntitySpan]:
    """Return the time entities of `clause`, or else those of a next clause that has no item or person.

    An example of the second case is "moved the dentist, it's Friday now".
    """
    next_clauses = [other_clause for other_clause in row.clauses if other_clause.start > clause.start][:1]
    time_only_clauses = [
        other_clause
        for other_clause in next_clauses
        if not any(entity_span.kind in ("item", "who") for entity_span in other_clause.entities)
    ]
    time_entities = [entity for entity in clause.entities if entity.kind in ("time", "value")]
    return time_entities or [
        entity for other_clause in time_only_clauses for entity in other_clause.entities if entity.kind == "time"
    ]


def _extract_text_with_prefix(text: str, entity: EntitySpan) -> str:
    previous_words = text[: entity.start].split()[-1:]
    is_prefix = bool(previous_words) and (
        not extract_terms(previous_words[0]) or previous_words[0].lower() in rules.TIME_PREFIXES
    )
    return " ".join([*(previous_words if is_prefix else ()), text[entity.start : entity.end]])


def _trim_stop_words(text: str, *, trim_start: bool) -> str:
    tokens = text.split()
    while tokens and not extract_terms(tokens[-1]) and tokens[-1].lower().strip(",.") not in rules.VERB_PARTICLES:
        del tokens[-1]
    while trim_start and tokens and (not extract_terms(tokens[0]) or extract_terms(tokens[0]) == ["get"]):
        del tokens[0]
    return " ".join(tokens)
