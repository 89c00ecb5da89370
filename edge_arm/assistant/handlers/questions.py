"""Intent handlers for questions about stored memories. Replies are templated and do not use the chat model."""

from collections.abc import Sequence
from dataclasses import replace

from edge_arm.assistant import quotes, templates
from edge_arm.assistant.handlers import organizer
from edge_arm.assistant.state import GenerationContext, HandlerResult, Turn
from edge_arm.nlu.calibration import LIKELY_PROBABILITY, get_calibration
from edge_arm.nlu.labels import AGGREGATE_INTENTS
from edge_arm.retrieval.qa import timeline
from edge_arm.retrieval.qa.answerer import MIN_NEAR_MATCH_PROBABILITY, AnswerCandidate
from edge_arm.retrieval.qa.question import Question
from edge_arm.retrieval.qa.short_answer import select_short_answer
from edge_arm.scoring.gam_rag import to_probability
from edge_arm.text.annotated_text import AnnotatedText
from edge_arm.text.tokens import extract_terms

_MAX_NEAREST_RESULTS = 3
_COMPUTED_INTENTS = (*AGGREGATE_INTENTS, "ask_since", "ask_age", "ask_done")


def answer_question(turn: Turn) -> HandlerResult:
    """Quote the newest likely answer, then the earlier ones. The reply is sure only above the fitted threshold."""
    question, services = turn.question, turn.services
    if unsaved_result := _answer_from_unsaved(turn, question):
        return unsaved_result
    if question.asks_for_history:
        return answer_history(turn)
    candidates = find_candidates(turn, question)
    if not _has_confident_answer(candidates):
        return build_no_answer_result(turn, question, candidates)
    if entry_result := organizer.answer_from_current_entry(turn, question, candidates[0]):
        return entry_result
    probability = max(candidate.probability for candidate in candidates)
    if question.asks_for_all or not question.query.terms:
        answers = [candidate for candidate in candidates if candidate.probability >= LIKELY_PROBABILITY]
        return replace(build_timeline_result(turn, answers), query=question.query, probability=probability)
    answers = timeline.select_answers(services.cross_encoder, candidates)
    answers = services.answerer.apply_effective_dates(question, answers)
    if update := timeline.find_possible_update(question, answers, candidates):
        text = f"{templates.NEAREST_RESULTS_HEADER}\n\n{quotes.format_list(turn, [update, answers[0]])}"
        return HandlerResult(text, "not_told", [update.hit, answers[0].hit], query=question.query)
    lead, answer_ids = answers[0], {answer.row.id for answer in answers}
    predecessors = services.answerer.get_by_ids(id_ for id_ in lead.row.replaces if id_ not in answer_ids)
    value = select_short_answer(question, answers)
    if value and any(value in predecessor.row.text for predecessor in predecessors):
        value = None  # It names what has ended, as in "I sold the van".
    if turn.intent in _COMPUTED_INTENTS and not value:
        text = f"{templates.UNCOMPUTED_HEADER}\n\n{quotes.format_list(turn, answers[::-1])}"
        return HandlerResult(text, "not_told", [answer.hit for answer in answers], query=question.query)
    answers = [*answers, *predecessors[-1:]][: timeline.MAX_ANSWER_COUNT]
    first_line, separator, other_lines = quotes.format_answer(turn, answers).partition("\nEarlier")
    text = f"{value}. {first_line}" if value else first_line
    text += " That may no longer hold." if lead.is_expired else ""
    hits = [answer.hit for answer in answers if answer.row.status == "active"] or [lead.hit]
    return HandlerResult(text + separator + other_lines, "memory", hits, value, question.query, probability)


def answer_history(turn: Turn) -> HandlerResult:
    """List every version of the answer, oldest first."""
    question, last_result = turn.question, turn.dialogue_state.last_result
    # A follow-up without terms, such as "And before?"
    if last_result and last_result.basis == "memory" and not extract_terms(question.query.text):
        candidates = turn.services.answerer.get_by_ids(hit.memory.id for hit in last_result.hits)
    else:
        candidates = find_candidates(turn, question)
    if not _has_confident_answer(candidates):
        return build_no_answer_result(turn, question, candidates)
    answers = [candidate for candidate in candidates if candidate.probability >= LIKELY_PROBABILITY]
    result = build_list_result(turn, turn.services.answerer.add_history(answers))
    return replace(result, query=question.query, probability=answers[0].probability)


def _has_confident_answer(candidates: Sequence[AnswerCandidate]) -> bool:
    return any(candidate.probability >= get_calibration("answer").threshold for candidate in candidates)


def show_source(turn: Turn) -> HandlerResult:
    """Show the author, date and text of the memories behind the last reply."""
    last_result = turn.dialogue_state.last_result
    memory_ids = [hit.memory.id for hit in last_result.hits] if last_result and last_result.basis != "not_told" else []
    candidates = turn.services.answerer.get_by_ids(
        memory_ids or [memory.id for memory in turn.dialogue_state.recent_reach.memories]
    )
    if candidates and not (last_result and last_result.basis == "not_told"):
        return build_list_result(turn, candidates, "This is where I have it from:")
    if last_result and last_result.basis == "model":
        return HandlerResult("That came from the chat model, and not from anything that you told me.", "not_told")
    return (
        answer_question(turn)
        if len(extract_terms(turn.parsed_message.text)) > 1
        else HandlerResult(templates.NO_RECORD_REPLY, "not_told")
    )


def show_earlier_reply(turn: Turn) -> HandlerResult:
    question = turn.question
    if near_candidates := [
        candidate
        for candidate in find_candidates(turn, question)
        if candidate.probability >= MIN_NEAR_MATCH_PROBABILITY
    ]:
        return build_list_result(turn, near_candidates[:_MAX_NEAREST_RESULTS])
    if turn.dialogue_state.last_result:  # The earlier reply may still be in the chat model's prompt.
        return HandlerResult(templates.NO_RECORD_REPLY, "model", generation_context=GenerationContext())
    return HandlerResult(templates.NO_RECORD_REPLY, "not_told")


def find_candidates(turn: Turn, question: Question) -> list[AnswerCandidate]:
    return turn.services.answerer.find_answers(
        question, [row.id for row in turn.save_result.rows if row.mention_count == 1]
    )


def _answer_from_unsaved(turn: Turn, question: Question) -> HandlerResult | None:
    for parsed_message in reversed(turn.dialogue_state.unsaved_messages):
        annotated_text = AnnotatedText(parsed_message.text, parsed_message.clauses)
        resolved_text = annotated_text.resolve_references()
        if parsed_message is turn.parsed_message or set(question.query.terms).isdisjoint(extract_terms(resolved_text)):
            continue
        pair_score = turn.services.cross_encoder.score_answer(question.query.text, resolved_text)
        if to_probability(pair_score.logit) >= LIKELY_PROBABILITY:
            return HandlerResult(f"{templates.USER_QUOTE_PREFIX} just now: “{parsed_message.text}”", "memory")
    return None


def build_no_answer_result(turn: Turn, question: Question, candidates: list[AnswerCandidate]) -> HandlerResult:
    is_unscored = bool(turn.services.cross_encoder.load_error)
    near_candidates = [
        candidate for candidate in candidates if candidate.probability >= MIN_NEAR_MATCH_PROBABILITY or is_unscored
    ][:_MAX_NEAREST_RESULTS]
    # Exclude unrelated secrets: the nearest match to an unknown code is another code, which was not requested.
    query_terms = set(question.query.terms)
    near_candidates = [
        candidate
        for candidate in near_candidates
        if not candidate.hit.memory.secrets or _matches_most_terms(candidate, query_terms) or is_unscored
    ]
    if not near_candidates:
        return HandlerResult(templates.NO_ANSWER_REPLY, "not_told", query=question.query)
    text = f"{templates.NEAREST_RESULTS_HEADER}\n\n{quotes.format_list(turn, near_candidates)}"
    return HandlerResult(text, "not_told", [candidate.hit for candidate in near_candidates], query=question.query)


def _matches_most_terms(candidate: AnswerCandidate, query_terms: set[str]) -> bool:
    return 2 * len(query_terms.intersection(extract_terms(candidate.quote.resolve_references()))) >= len(query_terms)


def build_timeline_result(turn: Turn, candidates: Sequence[AnswerCandidate]) -> HandlerResult:
    """List `candidates` and their earlier versions in date order, marking those that no longer hold."""
    versions = turn.services.answerer.add_history(list(candidates))
    outdated_ids = timeline.find_outdated_ids(turn.services.cross_encoder, versions, turn.bank.now().date())
    text = f"{templates.RESULT_LIST_HEADER}\n\n{quotes.format_list(turn, versions, outdated_ids)}"
    return HandlerResult(text, "memory", [version.hit for version in versions if version.row.status == "active"])


def build_list_result(
    turn: Turn, candidates: Sequence[AnswerCandidate], header: str = templates.RESULT_LIST_HEADER
) -> HandlerResult:
    text = f"{header}\n\n{quotes.format_list(turn, candidates)}"
    return HandlerResult(text, "memory", [candidate.hit for candidate in candidates])
