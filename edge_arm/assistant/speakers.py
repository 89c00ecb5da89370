"""Detect the current speaker of a conversation."""

from edge_arm.assistant.state import Turn
from edge_arm.nlu.calibration import LIKELY_PROBABILITY
from edge_arm.nlu.parser import parse_message
from edge_arm.retrieval.qa.answerer import Answerer
from edge_arm.text.tokens import tokenize_words
from edge_arm.validation import MAX_LABEL_CHARS

_MIN_SPEAKER_INTENT_PROBABILITY = 0.6


def detect_speaker(turn: Turn) -> str | None:
    """Return the name of the guest speaker, or None for the owner, including when identified by name."""
    parsed_message = turn.parsed_message
    clause = next(
        (
            clause
            for clause in parsed_message.clauses
            if parsed_message.intent_probabilities[clause]["speaker"] > _MIN_SPEAKER_INTENT_PROBABILITY
        ),
        None,
    )
    if not clause:
        return turn.dialogue_state.speaker
    name = next(iter(parsed_message.get_entity_texts(clause, "who")), "")[:MAX_LABEL_CHARS]
    if not name or _is_owner_name(turn.services.answerer, name):
        return None
    return name.title() if name.islower() else name


def _is_owner_name(answerer: Answerer, name: str) -> bool:
    parsed_question = parse_message("What is my name?")
    candidates = answerer.find_answers(answerer.build_question(parsed_question, parsed_question.clauses))
    return any(
        candidate.probability >= LIKELY_PROBABILITY
        and set(tokenize_words(name)) <= set(tokenize_words(candidate.value)) != set()
        for candidate in candidates
    )
