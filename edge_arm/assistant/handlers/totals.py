"""Intent handlers for totals and other aggregates of amounts."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal

from dateutil.relativedelta import relativedelta

from edge_arm import formatting
from edge_arm.assistant import templates
from edge_arm.assistant.events import Layout
from edge_arm.assistant.handlers import questions
from edge_arm.assistant.handlers.organizer import build_computed_result
from edge_arm.assistant.state import HandlerResult, Turn
from edge_arm.nlu import rules
from edge_arm.nlu.aliases import normalize_name
from edge_arm.nlu.calibration import LIKELY_PROBABILITY
from edge_arm.redaction import HIDDEN_PLACEHOLDER
from edge_arm.retrieval.qa.question import Question
from edge_arm.temporal.periods import parse_period
from edge_arm.text.amounts import UNSPECIFIED_CURRENCY, Amount, parse_amounts
from edge_arm.text.names import extract_raw_names
from edge_arm.text.tokens import extract_terms
from edge_arm.totals import aggregation, transactions
from edge_arm.totals.aggregation import AmountRecord, DateRange, MatchedAmount

_SPENDING_INTENTS = ("amount", "refund", "list_done")
_MAX_LISTED_FILES, _MAX_TABLE_ROWS = 3, 8
_EVICTION_NOTICE = " Some of that time was evicted to keep the budget."


def answer_total(turn: Turn) -> HandlerResult:
    return _aggregate_amounts(turn, _build_sum_result)


def answer_average(turn: Turn) -> HandlerResult:
    return _aggregate_amounts(turn, _build_mean_result)


def answer_extreme(turn: Turn) -> HandlerResult:
    """Answer with the highest, lowest or latest amount."""
    return _aggregate_amounts(turn, _build_extreme_result)


def answer_change(turn: Turn) -> HandlerResult:
    return _aggregate_amounts(turn, _build_change_result)


def answer_count(turn: Turn) -> HandlerResult:
    """Count matching occurrences, which need no amount.

    If the question names the unit of the matched amounts ("how many eggs"), return their sum instead.
    """
    question = turn.question
    date_range, query_terms = _parse_date_range(turn, question), set(extract_terms(question.query.text))
    matched_amounts = _find_matched_amounts(turn, question, date_range)
    if any(
        query_terms.intersection(extract_terms(match.amount.unit)) for match in matched_amounts
    ) and not rules.asks_how_many_times(turn.parsed_message.text):
        return _build_sum_result(turn, matched_amounts, date_range)
    rows = [
        match.record.row
        for match in matched_amounts
        if match.record.row.table_amounts and match.record.intent == "amount"
    ]
    rows = rows or turn.services.answerer.find_occurrences(question, date_range)
    if not rows:
        return (
            questions.answer_question(turn)
            if not date_range
            else build_computed_result(turn, "None that you told me of.", (), "0")
        )
    occurrence_count = sum(row.mention_count for row in rows)
    text = f"{occurrence_count} time{'s' if occurrence_count > 1 else ''}."
    return build_computed_result(
        turn,
        f"At least {text}{_EVICTION_NOTICE}" if _has_evicted_data(turn, "statements", date_range) else text,
        rows,
        str(occurrence_count),
    )


def answer_budget(turn: Turn) -> HandlerResult:
    question, today = turn.question, turn.services.organizer.now().date()
    budget_records = [record for record in _get_amount_records(turn, question, None) if record.intent == "budget"]
    budget_records, topic_terms = budget_records or _find_budgets_in_facts(turn, question), set(question.query.terms)
    if not budget_records:
        return questions.answer_question(turn)
    budget_record = max(
        reversed(budget_records), key=lambda record: len(topic_terms.intersection(extract_terms(record.resolved_text)))
    )
    date_range, limit = (
        _parse_date_range(turn, question) or _get_budget_date_range(budget_record, today),
        budget_record.amounts[0],
    )
    imported_amounts, stated_amounts = _partition_by_origin(_find_matched_amounts(turn, question, date_range))
    expenses = stated_amounts or imported_amounts
    signed_amounts = (
        signed_amount._replace(unit=limit.unit) if signed_amount.unit == UNSPECIFIED_CURRENCY else signed_amount
        for signed_amount in map(aggregation.get_signed_amount, expenses)
    )
    amounts_by_unit = aggregation.group_by_unit([limit, *signed_amounts])
    limit, *amounts = next(iter(amounts_by_unit.values()))
    remainder = limit._replace(number=limit.number - sum(amount.number for amount in amounts))
    text = (
        f"{remainder} left of {limit}."
        if remainder.number >= 0
        else f"{remainder._replace(number=-remainder.number)} over your {limit}."
    )
    if stated_amounts and imported_amounts:
        text += f" That goes by what you told me. Your statements have {_format_total(imported_amounts)}."
    if _has_evicted_data(turn, "amounts", date_range):
        text = f"{'At most' if remainder.number >= 0 else 'At least'} {text}{_EVICTION_NOTICE}"
    return build_computed_result(
        turn,
        text,
        [budget_record.row, *(record.record.row for record in expenses)],
        remainder.formatted_number.lstrip("-"),
    )


def _find_budgets_in_facts(turn: Turn, question: Question) -> list[AmountRecord]:
    """Return a budget record built from the single money amount in the fact that answers `question`.

    The parser often classifies a budget as an ordinary fact.
    """
    confident_candidates = [
        candidate
        for candidate in questions.find_candidates(turn, question)
        if candidate.probability >= LIKELY_PROBABILITY
    ][:1]
    rows = [row for row in (candidate.row for candidate in confident_candidates) if not row.organizer_category]
    amounts_by_id = {row.id: tuple(amount for amount in parse_amounts(row.text) if amount.is_money) for row in rows}
    budget_rows = (row for row in rows if len(amounts_by_id[row.id]) == 1 and rules.mentions_budget(row.text))
    return [
        AmountRecord(row, "budget", row.text, row.reference_date, amounts_by_id[row.id], frozenset())
        for row in budget_rows
    ]


def answer_balance(turn: Turn) -> HandlerResult:
    question = turn.question
    records_by_person: dict[frozenset[str], list[AmountRecord]] = defaultdict(list)
    names: dict[frozenset[str], str] = {}
    for record in _get_amount_records(turn, question, None):
        if record.intent in ("credit", "debit") and (
            name := question.alias_map.substitute_aliases(_find_counterparty(record))
        ):
            records_by_person[normalize_name(name)].append(record)
            names.setdefault(normalize_name(name), name)
    requested_keys = [key for key in records_by_person if key & set(extract_terms(question.query.text))]
    if not records_by_person or (not requested_keys and turn.parsed_message.get_entity_texts(turn.clause, "who")):
        return questions.answer_question(turn)
    lines, rows, value = [], [], None
    for key in requested_keys or records_by_person:
        rows += [record.row for record in records_by_person[key]]
        for balance in aggregation.sum_by_unit(
            aggregation.get_signed_amount(MatchedAmount(record, record.amounts[0])) for record in records_by_person[key]
        ):
            absolute_balance = balance._replace(number=abs(balance.number))
            debt_text = (
                f"{names[key]} owes you {absolute_balance}."
                if balance.number > 0
                else f"You owe {names[key]} {absolute_balance}."
            )
            lines.append(debt_text if balance.number else f"You and {names[key]} are even.")
            value = absolute_balance.formatted_number
    text = "\n".join(lines) + (_EVICTION_NOTICE if _has_evicted_data(turn, "amounts", None) else "")
    return build_computed_result(turn, text, rows, value if len(lines) == 1 else None)


def _find_counterparty(record: AmountRecord) -> str:
    """Return the person named in `record`, from parsed entities or else from capitalized words."""
    annotated_text = record.row.annotated_text
    entities = [
        entity
        for clause in sorted(annotated_text.parsed_clauses, key=lambda sort_clause: sort_clause.intent != record.intent)
        for entity in clause.entities
    ]
    entity_names = [
        entity.referent if entity.kind == "ref" else annotated_text.get_span_text(entity)
        for entity in entities
        if entity.kind in ("who", "ref")
    ]
    return next(
        (
            name
            for name in (*entity_names, *extract_raw_names(record.resolved_text))
            if extract_terms(name) and name in record.resolved_text
        ),
        "",
    )


def _aggregate_amounts(
    turn: Turn, aggregate: Callable[[Turn, list[MatchedAmount], DateRange | None], HandlerResult]
) -> HandlerResult:
    """Apply `aggregate` to the matching amounts. If none matches, fall back to `answer_question`."""
    question = turn.question
    date_range = _parse_date_range(turn, question)
    if matched_amounts := _find_matched_amounts(turn, question, date_range):
        return aggregate(turn, matched_amounts, date_range)
    if date_range and _has_evicted_data(turn, "amounts", date_range):
        return build_computed_result(turn, f"I have no amounts for that.{_EVICTION_NOTICE}", ())
    if date_range and _find_matched_amounts(turn, question, None):
        return build_computed_result(turn, "Nothing that you told me of in that time.", (), "0")
    return questions.answer_question(turn)


def _build_sum_result(turn: Turn, matched_amounts: list[MatchedAmount], date_range: DateRange | None) -> HandlerResult:
    imported_amounts, stated_amounts = _partition_by_origin(matched_amounts)
    imported_totals, stated_totals = (
        aggregation.sum_by_unit(map(aggregation.get_signed_amount, group))
        for group in (imported_amounts, stated_amounts)
    )
    text = _format_total(imported_amounts or stated_amounts)
    if imported_amounts:
        row_by_source = {match.record.row.source: match.record.row for match in imported_amounts}
        file_names = sorted(
            {
                templates.format_author(candidate.hit.memory)
                for candidate in turn.services.answerer.wrap_rows(row_by_source.values())
            }
        )
        can_list_files = len(file_names) <= _MAX_LISTED_FILES
        text += f" in {' and '.join(file_names)}" if can_list_files else f" in {len(file_names)} imported files"
        text += f", and {_format_total(stated_amounts)} that you told me of" if stated_amounts else ""
    if _has_evicted_data(turn, "amounts", date_range):
        return _build_amount_result(
            turn, f"At least {text}.{_EVICTION_NOTICE}", matched_amounts, [*imported_totals, *stated_totals]
        )
    return _build_amount_result(
        turn, f"{text}." if imported_amounts else f"{text} in all.", matched_amounts, [*imported_totals, *stated_totals]
    )


def _partition_by_origin(matched_amounts: list[MatchedAmount]) -> tuple[list[MatchedAmount], list[MatchedAmount]]:
    """Split `matched_amounts` into imported and user-stated amounts. One purchase can be in both lists."""
    return [match for match in matched_amounts if match.record.row.table_amounts], [
        match for match in matched_amounts if not match.record.row.table_amounts
    ]


def _format_total(matched_amounts: list[MatchedAmount]) -> str:
    return " and ".join(map(str, aggregation.sum_by_unit(map(aggregation.get_signed_amount, matched_amounts))))


def _build_mean_result(turn: Turn, matched_amounts: list[MatchedAmount], date_range: DateRange | None) -> HandlerResult:
    matched_amounts = [match for match in matched_amounts if match.record.intent != "refund"] or matched_amounts
    amounts_by_unit = aggregation.group_by_unit(match.amount for match in matched_amounts)
    means = [
        Amount(sum((amount.number for amount in group), Decimal()) / len(group), unit)
        for unit, group in amounts_by_unit.items()
    ]
    text = f"{' and '.join(map(str, means))} on average."
    return _build_amount_result(
        turn,
        text + (_EVICTION_NOTICE if _has_evicted_data(turn, "amounts", date_range) else ""),
        matched_amounts,
        means,
    )


def _build_extreme_result(
    turn: Turn, matched_amounts: list[MatchedAmount], date_range: DateRange | None
) -> HandlerResult:
    same_unit_amounts = _filter_by_latest_unit(
        [match for match in matched_amounts if match.record.intent != "refund"] or matched_amounts
    )
    select_extreme = {"ask_highest": max, "ask_lowest": min}.get(turn.intent)
    selected_match = (
        select_extreme(same_unit_amounts, key=lambda match: match.amount.number)
        if select_extreme
        else same_unit_amounts[-1]
    )
    date_text = formatting.format_day(selected_match.record.day, turn.services.organizer.now().date())
    text = f"{selected_match.amount}, on {date_text}: “{selected_match.record.row.text}”"
    is_partial = select_extreme and _has_evicted_data(turn, "amounts", date_range)
    return _build_amount_result(
        turn, text + (_EVICTION_NOTICE if is_partial else ""), [selected_match], [selected_match.amount]
    )


def _build_change_result(
    turn: Turn, matched_amounts: list[MatchedAmount], _date_range: DateRange | None
) -> HandlerResult:
    same_unit_amounts = _filter_by_latest_unit(matched_amounts)
    if len(same_unit_amounts) < 2:
        return _build_amount_result(
            turn,
            f"I have only one reading: {same_unit_amounts[0].amount}.",
            same_unit_amounts,
            [same_unit_amounts[0].amount],
        )
    first_amount, last_amount = same_unit_amounts[0].amount, same_unit_amounts[-1].amount
    difference = Amount(abs(last_amount.number - first_amount.number), last_amount.unit or first_amount.unit)
    direction = "Down" if last_amount.number < first_amount.number else "Up"
    text = (
        f"{direction} {difference}, from {first_amount} to {last_amount}."
        if difference.number
        else f"No change: {last_amount}."
    )
    return _build_amount_result(turn, text, [same_unit_amounts[0], same_unit_amounts[-1]], [difference])


def _filter_by_latest_unit(matched_amounts: list[MatchedAmount]) -> list[MatchedAmount]:
    unit = next((match.amount.unit for match in reversed(matched_amounts) if match.amount.unit), "")
    return [match for match in matched_amounts if match.amount.unit in (unit, "")]


def _build_amount_result(
    turn: Turn, text: str, matched_amounts: Sequence[MatchedAmount], results: Sequence[Amount]
) -> HandlerResult:
    value = results[0].formatted_number if len(results) == 1 else ", ".join(map(str, results))
    result = build_computed_result(turn, text, (match.record.row for match in matched_amounts), value)
    rows = [
        (
            f"{recent_match.record.day:%-d %b}",
            str(aggregation.get_signed_amount(recent_match)),
            HIDDEN_PLACEHOLDER if recent_match.record.row.hidden else recent_match.record.resolved_text,
        )
        for recent_match in matched_amounts[-_MAX_TABLE_ROWS:]
    ]
    overflow_rows = (
        [("", "", f"and {len(matched_amounts) - _MAX_TABLE_ROWS:,} earlier")]
        if len(matched_amounts) > _MAX_TABLE_ROWS
        else []
    )
    return replace(result, layout=Layout(text, (*rows, *overflow_rows)) if len(matched_amounts) > 1 else None)


def _get_amount_records(turn: Turn, question: Question, date_range: DateRange | None) -> list[AmountRecord]:
    speaker = next(iter(question.query.speakers), question.asker)
    return turn.services.amount_cache.get_records(speaker, date_range)


def _find_matched_amounts(turn: Turn, question: Question, date_range: DateRange | None) -> list[MatchedAmount]:
    records = [
        record for record in _get_amount_records(turn, question, date_range) if record.intent in _SPENDING_INTENTS
    ]
    services, is_owner_query = turn.services, not (question.asker or question.query.speakers)
    matches = (
        aggregation.find_matching_amounts(question, records, services.index_manager, services.cross_encoder)
        if records
        else []
    )
    if is_owner_query:
        matches += transactions.find_matching_amounts(
            question, turn.services.amount_cache.get_rows(), date_range, services.cross_encoder
        )
    return sorted(matches, key=lambda record: record.record.day)


def _parse_date_range(turn: Turn, question: Question) -> DateRange | None:
    """Return the date range in `question`, or None. A month or weekday resolves to its last past occurrence."""
    today = turn.services.organizer.now().date()
    period = parse_period(f"was {question.query.text}", today)
    if not period:
        return None
    first_day, last_day = period.first_day, period.last_day
    if first_day > today:
        offset = (
            relativedelta(days=7)
            if (first_day - today).days <= 7 and (last_day - first_day).days < 7
            else relativedelta(years=1)
        )
        first_day, last_day = first_day - offset, last_day - offset
    return (first_day, today) if rules.asks_since(question.query.text) else (first_day, last_day)


def _get_budget_date_range(budget_record: AmountRecord, today: date) -> DateRange:
    if rules.is_weekly(budget_record.resolved_text):
        return today - timedelta(today.weekday()), today
    return (
        (today.replace(day=1), today) if rules.is_monthly(budget_record.resolved_text) else (budget_record.day, today)
    )


def _has_evicted_data(turn: Turn, category: str, date_range: DateRange | None) -> bool:
    evicted_months = turn.services.amount_cache.get_evicted_months(category)
    return any(
        not date_range
        or date_range[0].year * 12 + date_range[0].month <= month <= date_range[1].year * 12 + date_range[1].month
        for month in evicted_months
    )
