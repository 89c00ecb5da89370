"""Intent handlers for lists, the agenda and reminders."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, time, timedelta

from edge_arm import formatting
from edge_arm.assistant import quotes
from edge_arm.assistant.events import Layout
from edge_arm.assistant.state import HandlerResult, Turn
from edge_arm.nlu import rules
from edge_arm.nlu.labels import ADDITION_INTENTS, AGGREGATE_INTENTS, REMOVAL_INTENTS
from edge_arm.organizer import entry_fields
from edge_arm.organizer.entry_state import EntryState, parse_occurrence
from edge_arm.records import SHOPPING_LIST_NAME, TASK_LIST_NAME, Entry
from edge_arm.redaction import mask_record, masked
from edge_arm.retrieval.qa.answerer import AnswerCandidate
from edge_arm.retrieval.qa.question import Question
from edge_arm.storage.rows import MemoryRow
from edge_arm.temporal.clock_times import parse_day_part
from edge_arm.temporal.parser import parse_time
from edge_arm.temporal.periods import parse_period
from edge_arm.temporal.time_expression import InvalidTimeError
from edge_arm.text.tokens import extract_terms, normalize_for_matching

_UNCERTAIN_TOTAL_PREFIX = "I'm not sure, as this comes from imported chats."
_DEFAULT_AGENDA_DURATION = timedelta(60)
_DEFAULT_EVENT_DURATION = timedelta(minutes=59)
"""Assumed duration of an event that has no end time, used to detect overlaps."""
_MAX_AGENDA_ENTRIES = 40


def build_computed_result(
    turn: Turn, text: str, evidence: Iterable[MemoryRow | Entry], value: str | None = None
) -> HandlerResult:
    rows: dict[int, MemoryRow] = {}
    for item in evidence:
        rows |= {
            row.id: row
            for row in (turn.services.index_manager.get_rows(*item.memories) if isinstance(item, Entry) else [item])
        }
    hits = [candidate.hit for candidate in turn.services.answerer.wrap_rows(rows.values())]
    # An imported chat is full of figures that were never meant as a log, so a result over one is often wrong.
    if turn.intent in AGGREGATE_INTENTS and any(row.source and row.kind != "passage" for row in rows.values()):
        return HandlerResult(f"{_UNCERTAIN_TOTAL_PREFIX} {text}", "not_told", hits, value)
    return HandlerResult(text, "computed", hits, value)


def describe_entry_changes(turn: Turn) -> HandlerResult | None:
    """Describe the message's changes to lists and the agenda, or return None if there are none."""
    organizer, now = turn.services.organizer, turn.services.organizer.now()
    entry_collection, added_ids = (
        organizer.get_entry_collection(),
        [memory.id for memory in turn.save_result.change.added],
    )
    entry_states = list(
        dict.fromkeys(entry_state for id_ in added_ids for entry_state in entry_collection.find_by_memory(id_))
    )
    lists = entry_collection.group_items_by_list()
    list_names = list(
        dict.fromkeys(entry_state.list_name for entry_state in entry_states if entry_state.entry_span.kind == "item")
    )
    lines = [
        formatting.format_list_items(name, _mask_other_items(turn, lists[name], added_ids)) + "." for name in list_names
    ]
    lines += [
        _format_event_status(turn, entry_state, now)
        for entry_state in entry_states
        if entry_state.entry_span.kind != "item"
    ]
    lines += _format_invalid_times(turn)
    if len(ambiguous_lists := _find_ambiguous_lists(turn, lists, bool(entry_states))) > 1 and added_ids:
        lines.append(f"Which list did you mean: {' or '.join(ambiguous_lists)}?")
        quoted_ids = (*added_ids, *(entry_state.row.id for name in ambiguous_lists for entry_state in lists[name]))
        return HandlerResult(
            "\n".join(lines),
            quoted_ids=quoted_ids,
            on_clarification=lambda text: _resolve_list_choice(turn, text, ambiguous_lists),
        )
    if not lines and turn.clause.intent in ADDITION_INTENTS:
        lines = [
            "That is on the list already."
            if turn.parsed_message.get_entity_texts(turn.clause, "item")
            else "What should go on it?"
        ]
    elif not lines and turn.clause.intent in REMOVAL_INTENTS:
        lines = ["Noted. I found it on no list."]
    if not lines:
        return None
    displayed_ids = [
        entry_state.row.id
        for entry_state in (*entry_states, *(entry_state for name in list_names for entry_state in lists[name]))
    ]
    return HandlerResult("\n".join(lines), quoted_ids=tuple(dict.fromkeys([*added_ids, *displayed_ids])))


def _mask_other_items(turn: Turn, entry_states: list[EntryState], added_ids: list[int]) -> list[Entry]:
    """Return the entries, masking those not in `added_ids`, because the user did not request them."""
    entries = turn.services.organizer.annotate_secrets(entry_state.to_entry() for entry_state in entry_states)
    return [entry if entry.memories[0] in added_ids else mask_record(entry) for entry in entries]


def _find_ambiguous_lists(turn: Turn, lists: dict[str, list[EntryState]], has_linked_entries: bool) -> list[str]:
    message_terms = set(extract_terms(turn.parsed_message.text))
    if any(map(entry_fields.normalize_list_name, turn.parsed_message.get_entity_texts(turn.clause, "list"))):
        return []
    if turn.clause.intent == "list_add" and rules.mentions_list(turn.parsed_message.text):
        return [name for name, entry_states in lists.items() if entry_states and name != TASK_LIST_NAME]
    if turn.clause.intent not in REMOVAL_INTENTS or has_linked_entries:
        return []
    is_clear_request = turn.clause.intent == "list_clear"
    return [
        name
        for name, entry_states in lists.items()
        if any(is_clear_request or entry_state.terms <= message_terms for entry_state in entry_states)
    ]


def _resolve_list_choice(turn: Turn, text: str, list_names: list[str]) -> HandlerResult | None:
    """Apply the pending list change to the list that `text` selects from `list_names`.

    Return None unless `text` names exactly one list and otherwise contains only filler terms.
    """
    matched_names = [name for name in list_names if set(extract_terms(name)) & set(extract_terms(text))]
    if len(matched_names) != 1 or not set(extract_terms(text)) <= {
        *extract_terms(matched_names[0]),
        *rules.LIST_CHOICE_FILLER_TERMS,
    }:
        return None
    turn.services.organizer.relink_entries(
        turn.save_result.change.added[0].id, matched_names[0], turn.services.cross_encoder
    )
    (entries,) = turn.services.organizer.lists(matched_names[0]).values()
    turn.dialogue_state.last_change = turn.save_result.change
    return HandlerResult(
        f"{formatting.format_list_items(matched_names[0], entries)}.",
        quoted_ids=tuple(entry.memories[0] for entry in entries),
    )


def _format_event_status(turn: Turn, entry_state: EntryState, now: datetime) -> str:
    today, last_action = now.date(), entry_state.updates[-1][1].kind if entry_state.updates else ""
    if last_action == "done" and (occurrence := entry_state.updates[-1][1].occurrence):
        start = parse_occurrence(occurrence)
        return f"Done: {entry_state.label} ({formatting.format_day(start.date(), today)}, {start:%H:%M})."
    if not entry_state.is_open or last_action == "done":
        return f"{'Done' if last_action == 'done' else 'Cancelled'}: {entry_state.label}."
    entry = entry_state.get_next_occurrence(now)
    if not entry_state.schedule.time_expressions:
        return f"{entry_state.label}: kept as a reminder. It has no time, so it will not ring."
    if not entry or not entry.start:
        line = formatting.format_entry(entry_state.get_last_occurrence(now) or entry_state.to_entry(), today)
        return f"{line}. That time is past, so it is not coming up."
    line = f"{'Skipped. Next is ' if last_action == 'cancelled' else ''}{formatting.format_entry(entry, today)}."
    overlapping_events = [] if entry.all_day or entry.kind != "event" else _find_overlapping_events(turn, entry)
    return f"{line} That clashes with {' and '.join(map(masked, overlapping_events))}." if overlapping_events else line


def _find_overlapping_events(turn: Turn, entry: Entry) -> list[Entry]:
    assert entry.start and entry.end
    nearby_entries = turn.services.organizer.get_entries_between(
        entry.start - _DEFAULT_EVENT_DURATION, max(entry.end, entry.start + _DEFAULT_EVENT_DURATION)
    )
    return [
        other_entry
        for other_entry in nearby_entries
        if other_entry.kind == "event" and not other_entry.all_day and other_entry.memories[0] != entry.memories[0]
        if other_entry.start == other_entry.end or (other_entry.end and other_entry.end > entry.start)
    ]


def _format_invalid_times(turn: Turn) -> list[str]:
    lines = []
    for row in turn.save_result.rows:
        for clause in (clause for clause in row.clauses if clause.intent in ("event", "event_move", "remind")):
            try:
                entry_fields.parse_entry_time(row, clause)
            except InvalidTimeError as error:
                lines.append(
                    f"I kept your words, but “{error}” is no date or time that I know. Say it again with another."
                )
    return lines


def show_list(turn: Turn) -> HandlerResult:
    """Show the requested list, or all lists if the request does not identify one."""
    lists, clause_text = turn.services.organizer.get_entry_collection().group_items_by_list(), turn.clause_text
    requested_names = [
        entry_fields.resolve_list_name(name, list(lists))
        for name in turn.parsed_message.get_entity_texts(turn.clause, "list")
    ]
    list_names = list(filter(None, requested_names)) or _match_list_names(
        lists, set(extract_terms(clause_text)) - {"list"}
    )
    if (
        turn.clause.intent == "ask_tasks"
        and turn.parsed_message.get_entity_texts(turn.clause, "time")
        and not requested_names
    ):
        return _show_agenda_and_tasks(turn, lists.get(TASK_LIST_NAME, []))
    if not list_names and turn.clause.intent == "ask_tasks":
        list_names = [TASK_LIST_NAME]
    elif not list_names and requested_names:
        return HandlerResult(f"There is no such list. You have: {', '.join(lists) or 'none yet'}.", "not_told")
    list_names = (
        list_names
        or [name for name, entry_states in lists.items() if entry_states and name != TASK_LIST_NAME]
        or [TASK_LIST_NAME if lists.get(TASK_LIST_NAME) else SHOPPING_LIST_NAME]
    )
    entry_states = [entry_state for name in list_names for entry_state in lists.get(name, ())]
    text = "\n".join(
        formatting.format_list_items(name, (entry_state.to_entry() for entry_state in lists.get(name, ()))) + "."
        for name in list_names
    )
    if TASK_LIST_NAME in list_names and (
        reminders := [reminder for reminder in turn.services.organizer.get_open_reminders() if not reminder.repeats]
    ):
        text += f"\n{formatting.format_entries(reminders, turn.services.organizer.now().date())}"
    requested_items = [
        set(extract_terms(item)) - set(extract_terms(" ".join(list_names)))
        for item in turn.parsed_message.get_entity_texts(turn.clause, "item")
    ]
    if requested_items := list(filter(None, requested_items)):
        is_on_list = any(item <= entry_state.terms for item in requested_items for entry_state in entry_states)
        text = f"{'Yes' if is_on_list else 'That is not on it'}. {text}"
    result = build_computed_result(
        turn,
        text,
        (entry_state.row for entry_state in entry_states),
        ", ".join(entry_state.label for entry_state in entry_states) or None,
    )
    if len(list_names) == 1 and entry_states and not requested_items and "\n" not in text:
        result.layout = Layout(
            list_names[0][:1].upper() + list_names[0][1:],
            tuple(("☐", entry_state.label) for entry_state in entry_states),
        )
    return result


def _show_agenda_and_tasks(turn: Turn, tasks: list[EntryState]) -> HandlerResult:
    """Show the agenda for the requested period, followed by the undated `tasks`."""
    agenda_result, undated_tasks = (
        show_agenda(turn),
        [entry_state for entry_state in tasks if not entry_state.schedule.time_expressions],
    )
    if not undated_tasks:
        return agenda_result
    task_entries = (entry_state.to_entry() for entry_state in undated_tasks)
    text = f"{agenda_result.text}\n{formatting.format_list_items(TASK_LIST_NAME, task_entries)}."
    result = build_computed_result(
        turn,
        text,
        (entry_state.row for entry_state in undated_tasks),
        ", ".join(entry_state.label for entry_state in undated_tasks),
    )
    return replace(result, hits=list({hit.memory.id: hit for hit in (*agenda_result.hits, *result.hits)}.values()))


def _match_list_names(lists: dict[str, list[EntryState]], query_terms: set[str]) -> list[str]:
    """Return at most one list name that shares a term with `query_terms` ("what do I need from Screwfix?")."""
    terms_by_name = {
        name: set(extract_terms(name))
        | {
            term
            for term in query_terms
            if entry_fields.normalize_list_name(term) == entry_fields.normalize_list_name(name)
        }
        for name in lists
    }
    return sorted(
        (name for name in lists if terms_by_name[name] & query_terms),
        key=lambda name: len(terms_by_name[name] & query_terms),
    )[-1:]


def show_agenda(turn: Turn) -> HandlerResult:
    organizer, now = turn.services.organizer, turn.services.organizer.now()
    start, end, has_explicit_period = parse_requested_period(turn, now)
    entries = organizer.get_entries_between(start, end)
    # The default period is long, so show only the first occurrence of a recurring entry.
    if not has_explicit_period:
        entries = list({(entry.memories[0], entry.number): entry for entry in reversed(entries)}.values())[::-1]
    if has_explicit_period and start <= now < end and end - start <= timedelta(1):
        entries += [entry for entry in organizer.due() if entry not in entries]
    entries = _filter_by_topic(turn, entries)[:_MAX_AGENDA_ENTRIES]
    text = formatting.format_entries(entries, now.date()) or (
        "Nothing is on then." if has_explicit_period else "Nothing is coming up."
    )
    return _build_agenda_result(turn, text, entries)


def _build_agenda_result(turn: Turn, text: str, entries: list[Entry]) -> HandlerResult:
    result = build_computed_result(turn, text, entries)
    today = turn.services.organizer.now().date()
    rows = (
        (
            formatting.format_short_day(entry, today),
            formatting.format_time_range(entry),
            formatting.format_entry_text(entry),
        )
        for entry in entries
    )
    return replace(result, layout=Layout("", tuple(rows)) if entries else None)


def show_next_event(turn: Turn) -> HandlerResult:
    now, entry_states = (
        turn.services.organizer.now(),
        turn.services.organizer.get_entry_collection().get_open_states("event"),
    )
    upcoming_entries = sorted(
        filter(None, (entry_state.get_next_occurrence(now) for entry_state in entry_states)),
        key=lambda entry: entry.start or now,
    )
    for entry in _filter_by_topic(turn, upcoming_entries)[:1]:
        return build_computed_result(
            turn,
            f"{formatting.format_entry(entry, now.date())}.",
            [entry],
            formatting.format_entry_time(entry, now.date()),
        )
    return build_computed_result(turn, "Nothing is coming up.", ())


def show_reminders(turn: Turn) -> HandlerResult:
    entries = turn.services.organizer.get_open_reminders()
    text = formatting.format_entries(entries, turn.services.organizer.now().date()) or "You have no reminders."
    return _build_agenda_result(turn, text, entries)


def answer_from_current_entry(turn: Turn, question: Question, candidate: AnswerCandidate) -> HandlerResult | None:
    """Answer `question` from the current state of the event in `candidate`, or return None.

    The current time of the event can differ from the time in the memory text.
    """
    now, memory, query = turn.services.organizer.now(), candidate.hit.memory, question.query
    entry_states = [
        entry_state
        for entry_state in turn.services.organizer.get_entry_collection().find_by_memory(memory.id)
        if entry_state.entry_span.kind != "item"
    ]
    entry_state = max(
        entry_states,
        key=lambda entry_state: len(set(query.terms).intersection(extract_terms(entry_state.label))),
        default=None,
    )
    if not entry_state or (memory.speaker and memory.speaker != turn.dialogue_state.speaker):
        return None
    rows, entry = (
        [entry_state.row, *(row for row, _ in entry_state.updates)],
        entry_state.get_next_occurrence(now) or entry_state.get_last_occurrence(now),
    )
    if not entry:
        return None if entry_state.is_open else build_computed_result(turn, f"Cancelled: {entry_state.label}.", rows)
    time_text = formatting.format_entry_time(entry, now.date())
    if any(update.kind in ("moved", "cancelled") for _, update in entry_state.updates):
        return build_computed_result(turn, f"{formatting.format_entry(entry, now.date())}.", rows, time_text)
    if (
        not query.asks_for_time
        or rules.asks_duration(query.text)
        or (entry.end and entry.start and (entry.end - entry.start).days > 20)
    ):
        return None
    attributed_quote = quotes.format_answer(turn, [candidate])
    # The memory text has the first occurrence, in the calendar's time zone.
    if entry_state.row.series and entry.start:
        is_yearly = "\n" not in memory.text
        text = (
            f"{attributed_quote} The next is on {time_text}."
            if is_yearly
            else f"{formatting.format_entry(entry, now.date())}."
        )
        return HandlerResult(
            text,
            "memory",
            [candidate.hit],
            f"{entry.start:%-d %B}" if is_yearly else time_text,
            query,
            candidate.probability,
        )
    text = f"{attributed_quote} The next is on {time_text}." if entry.repeats else f"{time_text}. {attributed_quote}"
    return HandlerResult(
        text, "memory", [candidate.hit], candidate.value if entry.repeats else time_text, query, candidate.probability
    )


def parse_requested_period(turn: Turn, now: datetime) -> tuple[datetime, datetime, bool]:
    """Return the start and end of the requested period, and whether the question specified it.

    The elapsed part of a multi-day period that includes `now` is excluded.
    """
    clause_text = turn.clause_text
    try:
        time_expression = parse_time(" ".join(turn.parsed_message.get_entity_texts(turn.clause, "time")), now)
    except InvalidTimeError:
        time_expression = None
    is_past = rules.is_past_tense(clause_text)
    period = parse_period(
        " ".join(["was" if is_past else "will", *turn.parsed_message.get_entity_texts(turn.clause, "time")]), now.date()
    )
    period = period or parse_period(clause_text, now.date())
    if period and (
        period.last_day < now.date()
        or period.is_upcoming
        or not time_expression
        or not time_expression.day
        or time_expression.rule
    ):
        date_range = period.first_day, period.last_day
    elif time_expression:
        day = time_expression.day or now.date()
        date_range = day, time_expression.last_day or day
    else:
        return now, now + _DEFAULT_AGENDA_DURATION, False
    range_start, range_end = (datetime.combine(day, time()) for day in (date_range[0], date_range[1] + timedelta(1)))
    day_part = parse_day_part(normalize_for_matching(clause_text))
    if (
        time_expression
        and time_expression.start_time
        and not time_expression.is_time_approximate
        and date_range[0] == date_range[1]
    ):
        start = replace(time_expression, day=date_range[0]).start
        return start - _DEFAULT_EVENT_DURATION, start + _DEFAULT_EVENT_DURATION, True
    if day_part and date_range[0] == date_range[1]:
        return range_start + timedelta(hours=day_part[0]), range_start + timedelta(hours=day_part[2]), True
    starts_now = range_start < now < range_end and date_range[0] != date_range[1]
    return (
        now if starts_now else range_start,
        range_end,
        not (period and period.is_upcoming and range_end - range_start > _DEFAULT_AGENDA_DURATION),
    )


def _filter_by_topic(turn: Turn, entries: list[Entry]) -> list[Entry]:
    """Return the `entries` that match the question's topic terms, or all `entries` if none matches."""
    topic_terms = (
        set(extract_terms(" ".join(turn.parsed_message.get_entity_texts(turn.clause, "item", "who"))))
        - rules.AGENDA_FRAMING_TERMS
    )
    return [entry for entry in entries if topic_terms & set(extract_terms(entry.text))] or entries
