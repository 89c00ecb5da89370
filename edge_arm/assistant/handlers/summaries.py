"""Intent handlers for questions whose answer is several memories: a topic, a period, or the parts of a comparison."""

from collections.abc import Sequence
from dataclasses import replace

from edge_arm.assistant import quotes, templates
from edge_arm.assistant.handlers import organizer, questions
from edge_arm.assistant.state import HandlerResult, Turn
from edge_arm.nlu.parser import parse_message
from edge_arm.retrieval.qa import timeline
from edge_arm.retrieval.qa.answerer import MIN_NEAR_MATCH_PROBABILITY, AnswerCandidate
from edge_arm.temporal.periods import parse_period
from edge_arm.text.tokens import extract_terms

_MAX_OVERVIEW_RESULTS = 15
_MAX_PERIOD_RESULTS = 30
_MAX_COMPARISON_PARTS, _MAX_COMPARISON_RESULTS = 3, 5


def answer_topic(turn: Turn) -> HandlerResult:
    """List the statements that name the subject, and those that answer without naming it."""
    subject_candidates = turn.services.answerer.find_about_subject(turn.question)
    if not subject_candidates:
        return questions.answer_question(turn)
    subject_ids = {candidate.row.id for candidate in subject_candidates}
    topic_terms = set(extract_terms(" ".join(turn.parsed_message.get_entity_texts(turn.clause, "item"))))
    other_candidates = [
        candidate
        for candidate in (questions.find_candidates(turn, turn.question) if topic_terms else ())
        if candidate.row.id not in subject_ids
        and candidate.probability >= MIN_NEAR_MATCH_PROBABILITY
        and _mentions_any(candidate, topic_terms)
    ]
    return questions.build_timeline_result(turn, [*subject_candidates, *other_candidates])


def answer_list(turn: Turn) -> HandlerResult:
    """Show the list that is asked for. If there is none of that name, a note may hold it."""
    list_result = organizer.show_list(turn)
    if list_result.basis == "not_told" and (memory_result := questions.answer_question(turn)).hits:
        return memory_result
    return list_result


def show_overview(turn: Turn) -> HandlerResult:
    if candidates := turn.services.answerer.get_overview(turn.dialogue_state.speaker, _MAX_OVERVIEW_RESULTS):
        return questions.build_list_result(turn, candidates)
    return HandlerResult("You haven't told me anything about yourself yet.", "not_told")


def answer_period(turn: Turn) -> HandlerResult:
    """List what was said of the period that the question names. A period that is only partly parsed is asked about."""
    time_text = " ".join(turn.parsed_message.get_entity_texts(turn.clause, "time"))
    today = turn.bank.now().date()
    period = parse_period(f"was {time_text}", today) or parse_period(f"was {turn.clause_text}", today)
    if not period:
        return questions.answer_question(turn)
    if period.first_day > today:
        return organizer.show_agenda(turn)
    if sum(map(str.isdigit, time_text)) > sum(map(str.isdigit, period.matched_text)):
        return HandlerResult(f"I'm not sure which day “{time_text}” is. Say it as in “6 March”.", "not_told")
    candidates = turn.services.answerer.find_in_period(turn.question, (period.first_day, period.last_day))
    saved_ids = {row.id for row in turn.save_result.rows}
    candidates = [candidate for candidate in candidates if candidate.row.id not in saved_ids]
    if topic_terms := set(extract_terms(" ".join(turn.parsed_message.get_entity_texts(turn.clause, "item", "who")))):
        topic_terms |= turn.question.alias_map.get_terms()
        candidates = [candidate for candidate in candidates if _mentions_any(candidate, topic_terms)] or candidates
    if not candidates:
        return HandlerResult("You haven't told me anything about that time.", "not_told")
    result = questions.build_list_result(turn, sorted(candidates[:_MAX_PERIOD_RESULTS], key=timeline.get_time_key))
    if len(candidates) > _MAX_PERIOD_RESULTS:
        result.text += "\n\nThere is more. Ask about a shorter time."
    return result


def show_comparison_parts(turn: Turn) -> HandlerResult:
    """Show the evidence for each entity of a question that needs reasoning, without working it out."""
    answerer = turn.services.answerer
    parts = turn.parsed_message.get_entity_texts(turn.clause, "item", "who")[:_MAX_COMPARISON_PARTS]
    candidates = questions.find_candidates(turn, replace(turn.question, people=()))
    selected = [candidate for candidate in candidates if candidate.probability >= MIN_NEAR_MATCH_PROBABILITY]
    selected = selected[: timeline.MAX_ANSWER_COUNT]
    for part in parts:
        part_terms = set(extract_terms(part))
        if not any(_mentions_any(candidate, part_terms) for candidate in selected):
            parsed_part = parse_message(part)
            part_question = answerer.build_question(parsed_part, parsed_part.clauses, turn.dialogue_state.speaker)
            part_candidates = (*candidates, *questions.find_candidates(turn, part_question))
            selected += [candidate for candidate in part_candidates if _mentions_any(candidate, part_terms)][:1]
    if not selected:
        return HandlerResult(templates.NO_ANSWER_REPLY, "not_told", query=turn.question.query)
    return _build_uncomputed_result(turn, selected[:_MAX_COMPARISON_RESULTS])


def _build_uncomputed_result(turn: Turn, candidates: Sequence[AnswerCandidate]) -> HandlerResult:
    text = f"{templates.UNCOMPUTED_HEADER}\n\n{quotes.format_list(turn, sorted(candidates, key=timeline.get_time_key))}"
    return HandlerResult(text, "not_told", [candidate.hit for candidate in candidates], query=turn.question.query)


def _mentions_any(candidate: AnswerCandidate, terms: set[str]) -> bool:
    return not terms.isdisjoint(extract_terms(candidate.row.annotated_text.resolve_references()))
