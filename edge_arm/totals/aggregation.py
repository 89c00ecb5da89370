"""Select the amounts that match a question with the cross-encoder, and sum them deterministically."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from edge_arm.nlu import rules
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.nlu.labels import AMOUNT_INTENTS
from edge_arm.organizer.row_cache import RowCache
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.retrieval.qa.question import Question
from edge_arm.scoring.similarity import compute_similarity_boost
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store
from edge_arm.text.amounts import CURRENCIES, Amount, parse_amounts, parse_amounts_at_spans
from edge_arm.text.annotations import Clause, Intent
from edge_arm.text.tokens import extract_terms, normalize_for_matching

DateRange = tuple[date, date]
_MAX_CONSECUTIVE_MISSES = 12
"""Candidates are scored in descending relevance, and scoring stops after this many consecutive non-matches."""
_SIMILARITY_BOOST_THRESHOLD = 0.4
"""The cosine similarity to the question above which the cross-encoder logit is boosted, as for other answers."""
_TOPIC_MATCH_LOGIT_BONUS = 2.5
"""Added to the cross-encoder logit if the clause contains all topic terms. A partial match adds less."""


class AmountRecord(NamedTuple):
    """A clause with its parsed amounts."""

    row: MemoryRow
    intent: Intent
    resolved_text: str
    day: date
    amounts: tuple[Amount, ...]
    group_key: frozenset[str]
    """Equal for records about the same item and person. The cross-encoder scores one record per group."""


class MatchedAmount(NamedTuple):
    record: AmountRecord
    amount: Amount


class AmountCache(RowCache):
    """A cache of the memories that contain amounts. Each row is parsed once instead of once per question."""

    def __init__(self, store: Store) -> None:
        super().__init__(store, "amounts", "both")
        self._parsed_records: dict[int, tuple[MemoryRow, list[AmountRecord]]] = {}

    def get_records(self, speaker: str | None, date_range: DateRange | None) -> list[AmountRecord]:
        """Return the records of `speaker` in `date_range`. A correction takes the date of the superseded amount."""
        rows_by_id, records = {row.id: row for row in self.get_rows()}, list[AmountRecord]()
        for row in rows_by_id.values():
            if row.status != "active" or row.speaker != speaker or row.table_amounts:
                continue
            superseded_row = next((rows_by_id[id_] for id_ in row.replaces if id_ in rows_by_id), None)
            day = (superseded_row or row).reference_date
            if date_range and not date_range[0] <= day <= date_range[1]:
                continue
            if row.id not in self._parsed_records or self._parsed_records[row.id][0] is not row:
                self._parsed_records[row.id] = (
                    row,
                    list(
                        filter(None, (_build_amount_record(row, clause, day, superseded_row) for clause in row.clauses))
                    ),
                )
            records += self._parsed_records[row.id][1]
        return sorted(records, key=lambda record: (record.day, record.row.id))

    def get_evicted_months(self, category: str) -> tuple[int, ...]:
        """Return the months, counted from the year 0, in which rows of `category` were evicted."""
        return self._store.meta.evicted_months.get(category, ())

    def clear_cache(self) -> None:
        super().clear_cache()
        self._parsed_records = {}


def _build_amount_record(
    row: MemoryRow, clause: Clause, day: date, superseded_row: MemoryRow | None
) -> AmountRecord | None:
    annotated_text, intent = row.annotated_text, clause.intent
    if intent == "correct" and superseded_row:
        intent = next(
            (other_clause.intent for other_clause in superseded_row.clauses if other_clause.intent in AMOUNT_INTENTS),
            "amount",
        )
    elif intent not in (*AMOUNT_INTENTS, "list_done"):
        return None
    amounts = parse_amounts_at_spans(
        row.text,
        (
            (entity_span.start, entity_span.end)
            for entity_span in clause.entities
            if entity_span.kind in ("amount", "value")
        ),
    )
    amounts = amounts or parse_amounts(_blank_time_spans(row)[clause.start : clause.end])
    if intent == "list_done":
        amounts = [amount for amount in amounts if amount.unit in CURRENCIES]
    if not amounts:
        return None
    is_single_amount_message = (
        sum(other_clause.intent in AMOUNT_INTENTS for other_clause in row.clauses) <= 1 and len(row.text) < 90
    )
    resolved_text = annotated_text.resolve_references(
        None
        if is_single_amount_message
        else [
            statement
            for statement in annotated_text.split_statements(split_coordinated=False)
            if statement.clause == clause
        ]
    )
    entity_terms = extract_terms(
        " ".join(
            annotated_text.get_span_text(entity_span)
            for entity_span in clause.entities
            if entity_span.kind in ("item", "who")
        )
    )
    group_key = frozenset(
        [
            *(entity_terms or (term for term in extract_terms(resolved_text) if term.isalpha())),
            *(parsed_amount.unit for parsed_amount in amounts),
            intent,
        ]
    )
    text_without_times = (
        _blank_time_spans(row) if is_single_amount_message else _blank_time_spans(row)[clause.start : clause.end]
    )
    return AmountRecord(
        row, intent, resolved_text, day, tuple(_multiply_unit_prices(amounts, text_without_times)), group_key
    )


def _blank_time_spans(row: MemoryRow) -> str:
    """Return the text of `row` with time spans replaced by spaces, so their numbers are not parsed as amounts."""
    text = row.text
    for entity_span in (entity for clause in row.clauses for entity in clause.entities if entity.kind == "time"):
        text = text[: entity_span.start] + " " * (entity_span.end - entity_span.start) + text[entity_span.end :]
    return text


def _multiply_unit_prices(amounts: list[Amount], text: str) -> list[Amount]:
    """Multiply unit prices by the quantity, as in "3 bags at £6.50 each".

    A number after the price is a quantity only if it has a unit.
    """
    parsed_amounts = parse_amounts(rules.NON_COUNT_NUMBER_PATTERN.sub(" ", text.lower()))
    price_index = next((index for index, amount in enumerate(parsed_amounts) if amount.unit in CURRENCIES), 0)
    quantities = [
        quantity
        for index, quantity in enumerate(parsed_amounts)
        if quantity.unit not in CURRENCIES and (quantity.unit or index < price_index)
    ]
    if not quantities or not rules.UNIT_PRICE_PATTERN.search(normalize_for_matching(text)):
        return amounts
    return [
        price._replace(number=price.number * quantities[0].number) if price.unit in CURRENCIES else price
        for price in amounts
    ]


def find_matching_amounts(
    question: Question, records: list[AmountRecord], index_manager: IndexManager, cross_encoder: CrossEncoder
) -> list[MatchedAmount]:
    """Return the amounts in `records` that match `question`, oldest first."""
    groups = defaultdict(list)
    for record in records:
        groups[record.group_key].append(record)
    samples, topic_terms = (
        [group[-1] for group in groups.values()],
        set(extract_terms(" ".join(question.alias_map.aliases_by_name))),
    )
    with index_manager.lock_index() as index:
        samples = [sample for sample in samples if sample.row.id in index.slots]
        similarities = index.vectors.compute_similarities(question.query.vector)[
            [index.slots[indexed_sample.row.id] for indexed_sample in samples]
        ]
    topic_overlaps = np.array(
        [
            len(topic_terms.intersection(extract_terms(sample.resolved_text))) / max(len(topic_terms), 1)
            for sample in samples
        ]
    )
    asks_for_all_spending = not topic_terms and is_about_spending(cross_encoder, question)
    unit_by_group, miss_count = {}, 0
    for sample_index in np.argsort(-(similarities + topic_overlaps), kind="stable"):
        sample = samples[sample_index]
        resolved_text = question.alias_map.substitute_aliases(sample.resolved_text)
        pair_score = cross_encoder.score_answer(question.query.text, resolved_text)
        is_match = (pair_score.logit if cross_encoder.is_ready() else -1) + max(
            _TOPIC_MATCH_LOGIT_BONUS * topic_overlaps[sample_index] ** 0.5,
            compute_similarity_boost(
                similarities[sample_index], _SIMILARITY_BOOST_THRESHOLD, maximum=_TOPIC_MATCH_LOGIT_BONUS
            ),
        ) > 0
        is_money = any(amount.unit in CURRENCIES for amount in sample.amounts)
        asks_for_all_spending |= bool(
            is_match and is_money and not topic_terms and _is_user_spending(cross_encoder, sample)
        )
        if is_match or (asks_for_all_spending and _is_user_spending(cross_encoder, sample)):
            unit_by_group[sample.group_key], miss_count = (
                _select_unit(sample, resolved_text[slice(*pair_score.answer_span)], question),
                0,
            )
        elif (miss_count := miss_count + 1) >= _MAX_CONSECUTIVE_MISSES and not topic_overlaps[sample_index]:
            break
    return [
        MatchedAmount(record, amount)
        for record in records
        for amount in record.amounts
        if record.group_key in unit_by_group and amount.unit == unit_by_group[record.group_key]
    ]


def is_about_spending(cross_encoder: CrossEncoder, question: Question) -> bool:
    """Return whether `question` asks about spending rather than income.

    Without a topic, all spending matches regardless of phrasing, so the cross-encoder decides only the direction.
    """
    query = question.query
    # Remove the date range: the probe texts have no date, so the cross-encoder would score them lower.
    question_text = (
        normalize_for_matching(query.text).replace(normalize_for_matching(query.period.matched_text), "")
        if query.period
        else query.text
    )
    spending_logit, income_logit = (
        cross_encoder.score_answer(question_text, probe_text).logit
        for probe_text in ("I spent £9 on a hat.", "I got paid £9.")
    )
    return spending_logit > max(income_logit, -2)


def _is_user_spending(cross_encoder: CrossEncoder, sample: AmountRecord) -> bool:
    if not any(amount.unit in CURRENCIES for amount in sample.amounts):
        return False
    entities = (entity for clause in sample.row.clauses for entity in clause.entities)
    if any(entity.kind in ("who", "ref") and entity.start < 3 for entity in entities):
        return False  # The message starts with another person as its subject.
    spending_logit, income_logit = (
        cross_encoder.score_answer(probe_question, sample.resolved_text).logit
        for probe_question in ("What did I spend?", "What have I earned?")
    )
    return income_logit < max(spending_logit, -1)


def _select_unit(sample: AmountRecord, answer_text: str, question: Question) -> str:
    """Select the unit to sum from a record with several, such as "5k in 31 minutes".

    A unit in `question` takes precedence over a unit in the cross-encoder's `answer_text`.
    """
    question_amounts = [
        amount
        for amount in sample.amounts
        if amount.unit and set(extract_terms(amount.unit)) & set(question.query.terms)
    ]
    money_amounts = [amount for amount in sample.amounts if amount.unit in CURRENCIES]
    answer_units = {amount.unit for amount in parse_amounts(answer_text)}
    answer_amounts = [amount for amount in sample.amounts if amount.unit in answer_units]
    is_count_question = rules.asks_how_many(question.query.text)
    return [
        *(question_amounts if is_count_question else ()),
        *money_amounts,
        *question_amounts,
        *answer_amounts,
        *sample.amounts,
    ][0].unit


def group_by_unit(amounts: Iterable[Amount]) -> dict[str, list[Amount]]:
    """Group `amounts` by unit. A unitless number takes the unit of the other amounts if they share one unit."""
    amounts_by_unit = defaultdict(list)
    amounts = list(amounts)
    explicit_units = {amount.unit for amount in amounts} - {""}
    canonical_units = {tuple(extract_terms(unit)) or unit: unit for unit in sorted(explicit_units)}
    for amount in amounts:
        unit = canonical_units.get(tuple(extract_terms(amount.unit)) or amount.unit, "")
        if not unit and len(canonical_units) == 1:
            (unit,) = canonical_units.values()
        amounts_by_unit[unit].append(amount._replace(unit=unit))
    return amounts_by_unit


def sum_by_unit(amounts: Iterable[Amount]) -> list[Amount]:
    return [
        Amount(sum((amount.number for amount in unit_amounts), Decimal()), unit)
        for unit, unit_amounts in group_by_unit(amounts).items()
    ]


def get_signed_amount(matched_amount: MatchedAmount) -> Amount:
    is_negative = matched_amount.record.intent in ("refund", "debit")
    return (
        matched_amount.amount._replace(number=-matched_amount.amount.number) if is_negative else matched_amount.amount
    )
