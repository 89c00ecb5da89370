"""Intent handlers for dates and arithmetic."""

from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, time

from dateutil.relativedelta import relativedelta

from edge_arm import formatting
from edge_arm.assistant import quotes
from edge_arm.assistant.handlers import advice, questions, summaries
from edge_arm.assistant.handlers import organizer as organizer_handlers
from edge_arm.assistant.handlers.organizer import build_computed_result
from edge_arm.assistant.state import HandlerResult, Turn
from edge_arm.nlu import rules
from edge_arm.nlu.calibration import LIKELY_PROBABILITY
from edge_arm.nlu.parser import parse_message
from edge_arm.retrieval.qa.answerer import AnswerCandidate
from edge_arm.temporal.clock_times import parse_day_part
from edge_arm.temporal.parser import parse_time
from edge_arm.temporal.periods import Period, parse_period
from edge_arm.temporal.time_expression import InvalidTimeError
from edge_arm.text import calculator
from edge_arm.text.amounts import replace_number_words
from edge_arm.text.tokens import extract_terms, normalize_for_matching, tokenize_words

_MAX_DISPLAYED_HOURS = 36
_MIN_FULL_MATCH_PROBABILITY = 0.15
"""Minimum answer probability for a memory that contains every topic term of the question."""


def answer_date(turn: Turn) -> HandlerResult:
    now, clause_text = turn.services.organizer.now(), turn.clause_text
    if (
        turn.parsed_message.get_entity_texts(turn.clause, "item", "who")
        and (result := questions.answer_question(turn)).basis != "not_told"
    ):
        return result
    if rules.asks_clock_time(clause_text):
        is_other_time_zone = rules.asks_other_zone(clause_text)
        return (
            advice.delegate_to_model(turn)
            if is_other_time_zone
            else build_computed_result(turn, f"It is {now:%H:%M}.", (), f"{now:%H:%M}")
        )
    try:
        day = _parse_date(clause_text, now) or now.date()
    except InvalidTimeError as error:
        return build_computed_result(turn, f"“{error}” is no date that I know.", ())
    verb = "It is" if day == now.date() else "That was" if day < now.date() else "That is"
    return build_computed_result(turn, f"{verb} {day:%A %-d %B %Y}.", (), f"{day:%-d %B %Y}")


def answer_agenda(turn: Turn) -> HandlerResult:
    """Show the agenda. For a past period with no entries, fall back to searching the memories."""
    agenda_result, now = organizer_handlers.show_agenda(turn), turn.services.organizer.now()
    if not agenda_result.hits and organizer_handlers.parse_requested_period(turn, now)[1] <= now:
        return memory_result if (memory_result := summaries.answer_period(turn)).basis == "memory" else agenda_result
    return agenda_result


def answer_calculation(turn: Turn) -> HandlerResult:
    if result := calculator.calculate_answer(turn.clause_text):
        return build_computed_result(turn, result[1], (), result[0] or None)
    return advice.delegate_to_model(turn)


def answer_last_occurrence(turn: Turn) -> HandlerResult:
    now = turn.services.organizer.now()
    past_candidates = [
        (timestamp, candidate) for timestamp, candidate in _find_dated_candidates(turn) if timestamp <= now
    ]
    if not past_candidates:
        return questions.answer_question(turn)
    timestamp, candidate = past_candidates[-1]
    text = (
        f"{formatting.format_day(timestamp.date(), now.date())}, "
        f"{_format_days_ago(timestamp.date(), now.date())}. {_format_attributed_quote(turn, candidate)}"
    )
    return build_computed_result(turn, text, [candidate.row], f"{timestamp:%-d %B %Y}")


def answer_completion(turn: Turn) -> HandlerResult:
    """Answer whether an action occurred in the requested period. An earlier occurrence does not count."""
    now, clause_text = turn.services.organizer.now(), turn.clause_text
    period = parse_period(f"was {clause_text}", now.date())
    past_candidates = [
        (timestamp, candidate) for timestamp, candidate in _find_dated_candidates(turn) if timestamp <= now
    ]
    if not past_candidates or not period:
        return answer_last_occurrence(turn)
    day_part = parse_day_part(normalize_for_matching(clause_text)) or (0, 0, 24)
    candidates_in_period = [
        (candidate_time, candidate)
        for candidate_time, candidate in past_candidates
        if period.first_day <= candidate_time.date() <= period.last_day
        and (candidate_time.hour >= day_part[0] or candidate_time.time() == time())
    ]
    timestamp, candidate = (candidates_in_period or past_candidates)[-1]
    if candidates_in_period:
        time_suffix = f", at {timestamp:%H:%M}" if timestamp.time() != time() else ""
        return build_computed_result(
            turn, f"Yes{time_suffix}. {_format_attributed_quote(turn, candidate)}", [candidate.row], "yes"
        )
    text = (
        f"Nothing {period.matched_text} that you told me of. "
        f"The last time was {_format_days_ago(timestamp.date(), now.date())}."
    )
    return build_computed_result(turn, f"{text} {_format_attributed_quote(turn, candidate)}", [candidate.row], "no")


def answer_duration(turn: Turn) -> HandlerResult:
    now, clause_text = turn.services.organizer.now(), turn.clause_text
    dated_candidates, is_until = _find_dated_candidates(turn), rules.asks_time_until(clause_text)
    future_candidates = [pair for pair in dated_candidates if pair[0] > now]
    past_candidates = [pair for pair in dated_candidates if pair[0] <= now]
    selected_candidates = future_candidates[:1] if is_until or not past_candidates else past_candidates[-1:]
    for timestamp, candidate in selected_candidates:
        if candidate.hit.memory.kind == "fact" and not candidate.hit.memory.about and candidate.value[:1].isdigit():
            break  # The memory states the duration: "I have lived here for nine years".
        duration_text = _format_duration(timestamp, now, rules.find_duration_units(clause_text))
        return build_computed_result(
            turn, f"{duration_text}. {_format_attributed_quote(turn, candidate)}", [candidate.row], duration_text
        )
    with suppress(InvalidTimeError):
        if not selected_candidates and (day := _parse_date(clause_text, now)):
            duration_text = _format_duration(datetime.combine(day, time()), now, rules.find_duration_units(clause_text))
            return build_computed_result(
                turn, f"{duration_text}: that is {formatting.format_day(day, now.date())}.", (), duration_text
            )
    return questions.answer_question(turn)


def answer_age(turn: Turn) -> HandlerResult:
    today, message_text = turn.services.organizer.now().date(), turn.parsed_message.text
    people = turn.parsed_message.get_entity_texts(turn.clause, "who") or ["I"]
    birth_dates = list(filter(None, (_find_birth_date(turn, person) for person in people[:2])))
    if len(birth_dates) < len(people[:2]):
        return questions.answer_question(turn)
    if len(birth_dates) == 2:
        years_text = str(abs(birth_dates[0][0].first_day.year - birth_dates[1][0].first_day.year))
    else:
        period = birth_dates[0][0]
        min_age, max_age = (
            relativedelta(today, day).years + rules.asks_next_birthday(message_text)
            for day in (period.last_day, period.first_day)
        )
        years_text = str(max_age) if min_age == max_age else f"{min_age} or {max_age}"
    quotes = " ".join(_format_attributed_quote(turn, candidate) for _, candidate in birth_dates)
    return build_computed_result(
        turn, f"{years_text}. {quotes}", [candidate.row for _, candidate in birth_dates], years_text
    )


def _find_birth_date(turn: Turn, person: str) -> tuple[Period, AnswerCandidate] | None:
    answerer, parsed_question = turn.services.answerer, parse_message(f"When was {person} born?")
    for candidate in answerer.find_answers(
        answerer.build_question(parsed_question, parsed_question.clauses, turn.dialogue_state.speaker)
    ):
        annotated_text = candidate.quote
        person_statements = [
            statement
            for statement in annotated_text.split_statements(split_coordinated=False)
            if set(extract_terms(person)) <= set(extract_terms(annotated_text.resolve_references([statement])))
        ]
        candidate = (
            replace(candidate, quote=annotated_text.build_excerpt(person_statements[:1]))
            if len(annotated_text.parsed_clauses) > 1 and person_statements and person != "I"
            else candidate
        )
        period = parse_period(f"was {candidate.quote.text}", candidate.hit.memory.at.date())
        if (
            candidate.probability >= LIKELY_PROBABILITY
            and period
            and any(len(word) == 4 and word.isdigit() for word in tokenize_words(period.matched_text))
        ):
            return period, candidate
    return None


def _find_confident_candidates(turn: Turn) -> list[AnswerCandidate]:
    question = turn.question
    topic_terms = set(question.query.terms) & set(extract_terms(question.query.text)) - rules.DURATION_FRAMING_TERMS
    return [
        candidate
        for candidate in questions.find_candidates(turn, question)
        if not any(clause.intent in ("task_add", "list_add") for clause in candidate.quote.parsed_clauses)
        or turn.intent == "ask_since"
        if candidate.probability
        >= (
            _MIN_FULL_MATCH_PROBABILITY
            if topic_terms and topic_terms <= set(extract_terms(candidate.quote.resolve_references()))
            else LIKELY_PROBABILITY
        )
    ]


def _find_dated_candidates(turn: Turn) -> list[tuple[datetime, AnswerCandidate]]:
    """Return (event time, candidate) pairs in chronological order. A date without a time maps to midnight."""
    organizer, dated_candidates = turn.services.organizer, []
    for candidate in _find_confident_candidates(turn):
        memory, now = candidate.hit.memory, organizer.now()
        memory_time = memory.at.astimezone(turn.bank.now().tzinfo).replace(tzinfo=None)
        entry_states = [
            entry_state
            for entry_state in organizer.get_entry_collection().find_by_memory(memory.id)
            if entry_state.entry_span.kind == "event"
        ]
        entry = next(
            filter(
                None,
                (
                    entry_state.get_next_occurrence(now) or entry_state.get_last_occurrence(now)
                    for entry_state in entry_states
                ),
            ),
            None,
        )
        period = parse_period(candidate.quote.text if entry else f"was {candidate.quote.text}", memory.at.date())
        if entry and entry.start:
            dated_candidates.append((entry.start, candidate))
        elif not entry_states:
            is_memory_date = not period or period.first_day <= memory.at.date() <= period.last_day
            dated_candidates.append(
                (memory_time if is_memory_date or not period else datetime.combine(period.first_day, time()), candidate)
            )
    return sorted(dated_candidates, key=lambda pair: pair[0])


def _parse_date(text: str, now: datetime) -> date | None:
    period = parse_period(replace_number_words(normalize_for_matching(text)), now.date())
    if period and period.last_day < now.date():
        return period.first_day
    time_expression = parse_time(text, now)
    return time_expression.day if time_expression else None


def _format_duration(timestamp: datetime, now: datetime, requested_units: set[str]) -> str:
    """Format the time between `timestamp` and `now` in `requested_units`, or in units chosen by magnitude."""
    start, end = sorted((timestamp, now))
    days, calendar_delta = (end.date() - start.date()).days, relativedelta(end.date(), start.date())
    hours, minutes = divmod(round((end - start).total_seconds() / 60), 60)
    if (
        "days" not in requested_units
        and timestamp.time() != time()
        and (hours < _MAX_DISPLAYED_HOURS or "hours" in requested_units)
    ):
        return _format_unit_counts(hour=hours, minute=minutes)
    if "weeks" in requested_units:
        return _format_unit_counts(week=days // 7, day=days % 7)
    if "months" in requested_units:
        return _format_unit_counts(month=calendar_delta.years * 12 + calendar_delta.months, day=calendar_delta.days)
    if "days" not in requested_units and calendar_delta.years:
        return _format_unit_counts(year=calendar_delta.years, month=calendar_delta.months)
    return _format_unit_counts(day=days)


def _format_unit_counts(**counts: int) -> str:
    parts = [f"{count} {unit}{'' if count == 1 else 's'}" for unit, count in counts.items() if count]
    return " and ".join(parts) or f"0 {list(counts)[-1]}s"


def _format_days_ago(day: date, today: date) -> str:
    days = (today - day).days
    return {0: "today", 1: "yesterday"}.get(days, f"{days} days ago")


def _format_attributed_quote(turn: Turn, candidate: AnswerCandidate) -> str:
    return quotes.format_answer(turn, [candidate])
