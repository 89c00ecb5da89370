"""Score a question and a memory with the cross-encoder, and extract the answer's clause and span."""

from typing import NamedTuple

from edge_arm.nlu import rules
from edge_arm.nlu.aliases import get_person_names, is_specific_person, normalize_name
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.nlu.labels import SMALL_TALK_INTENTS
from edge_arm.nlu.rules import is_description
from edge_arm.retrieval.qa.candidates import Candidate, select_numeric_terms
from edge_arm.retrieval.qa.question import Question
from edge_arm.retrieval.query import to_first_person
from edge_arm.scoring.similarity import compute_similarity_boost
from edge_arm.storage.rows import MemoryRow
from edge_arm.text.annotated_text import AnnotatedText, Statement
from edge_arm.text.sentences import select_relevant_sentences
from edge_arm.text.synonyms import RELATIONSHIP_TERMS
from edge_arm.text.tokens import extract_terms, is_first_person, tokenize_words

CERTAIN_LOGIT = 5.0
MIN_PERSONAL_PROBABILITY = 0.05
"""A question whose `personal_probability` is below this value is treated as general knowledge."""
_BASELINE_SIMILARITY, _MAX_SIMILARITY_BOOST = 0.3, 1.2
"""Similarity above the baseline raises the cross-encoder's logit, because the two make different errors.

The boost is capped because the hardest negatives, such as another person's blood group, have the highest similarity.
"""
_FEEDBACK_WEIGHT = 12
_MISMATCH_PENALTY = 2.0
"""Logit penalty for an instruction, and for a memory that names none of the question's people."""
_OTHER_PERSON_PENALTY = 6.0
_MAX_INPUT_LENGTH = 320
_MAX_CLAUSES = 6


class ScoredCandidate(NamedTuple):
    candidate: Candidate
    logit: float
    value: str = ""
    span_confidence: float = 0


def score_candidate(cross_encoder: CrossEncoder, question: Question, candidate: Candidate) -> ScoredCandidate:
    query, row = question.query, candidate.row
    if (not query.terms and (query.period or query.speakers)) or (query.targets_replies and len(query.terms) < 2):
        return ScoredCandidate(candidate, CERTAIN_LOGIT if _matches_metadata(question, candidate) else -CERTAIN_LOGIT)
    memory_text = _format_memory_input(question, row)
    pair_score, memory_terms = (
        cross_encoder.score_answer(rewrite_for_speaker(question, row), memory_text),
        set(extract_terms(f"{memory_text} {row.speaker or ''}")),
    )
    literal_terms = [term for term in query.terms if term in extract_terms(query.text)]
    value = memory_text[slice(*pair_score.answer_span)]
    logit = pair_score.logit + (
        0
        if candidate.similarity is None
        else compute_similarity_boost(candidate.similarity, _BASELINE_SIMILARITY, maximum=_MAX_SIMILARITY_BOOST)
    )
    logit += _FEEDBACK_WEIGHT * (candidate.signals["gate"] + candidate.signals["key"])
    logit -= _MISMATCH_PENALTY if row.is_instruction else _compute_person_penalty(question, row, memory_terms, value)
    # Identifiers and keyword-only queries are matched lexically.
    numeric_terms, is_keyword_query = (
        select_numeric_terms(query.terms),
        len(tokenize_words(query.text)) <= len(extract_terms(query.text)) and question.intent not in SMALL_TALK_INTENTS,
    )
    if (
        (numeric_terms or is_keyword_query)
        and literal_terms
        and memory_terms.issuperset(extract_terms(query.text) if is_keyword_query else literal_terms)
    ):
        logit = max(logit, 1)
    elif (
        numeric_terms and select_numeric_terms(memory_terms) and not numeric_terms <= memory_terms and not query.period
    ):
        logit -= CERTAIN_LOGIT
    # The cross-encoder's input had aliases substituted, but the value must occur in the original text.
    return ScoredCandidate(
        candidate,
        logit,
        value if value.lower() in row.annotated_text.resolve_references().lower() else "",
        pair_score.span_confidence,
    )


def compute_features(question: Question, scored_candidate: ScoredCandidate) -> dict[str, float]:
    """Return the inputs of the calibration that gives the probability that the candidate answers `question`."""
    memory_terms = set(extract_terms(_format_memory_input(question, scored_candidate.candidate.row)))
    query_terms = set(question.query.terms) & set(extract_terms(question.query.text))
    coverage = len(query_terms & memory_terms) / len(query_terms) if query_terms else 1
    return {"logit": scored_candidate.logit, "term_coverage": coverage}


def _compute_person_penalty(question: Question, row: MemoryRow, memory_terms: set[str], value: str) -> float:
    """Return the logit penalty if `row` names none of the question's people. It is larger if `row` names another."""
    if not question.people:
        return 0
    annotated_text, memory_people = row.annotated_text, get_person_names(row.annotated_text)
    person_texts = {
        annotated_text.get_span_text(entity)
        for clause in annotated_text.parsed_clauses
        for entity in clause.entities
        if entity.kind == "who"
    }
    # The "mum" of "Kofi's mum" is not the user's.
    possessed_keys = {
        normalize_name(name)
        for name in person_texts
        if any(other_name.endswith(f" {name}") for other_name in memory_people)
    }
    possessed_keys = {key for key in possessed_keys if key <= RELATIONSHIP_TERMS} - set(
        map(normalize_name, memory_people)
    )
    query_names = [
        *question.people,
        *(other_name for name in question.people for other_name in question.alias_map.aliases_by_name.get(name, ())),
    ]
    proper_names = [name for name in query_names if not is_description(name)]
    keys = {normalize_name(name) for name in (*query_names, *(name.split()[0] for name in proper_names))}
    if any(key <= memory_terms for key in keys - possessed_keys):
        return 0
    # A name matches "my husband" only through an alias, unless the name is the answer span.
    has_unknown_person = memory_people and not any(is_description(name) or name in value for name in memory_people)
    has_other_person = any(map(is_specific_person, memory_people)) if proper_names else has_unknown_person
    if keys & possessed_keys or (has_other_person and not row.speaker):
        return _OTHER_PERSON_PENALTY
    # The cross-encoder can match synonyms such as boss and manager, but cannot resolve proper names.
    return _MISMATCH_PENALTY if proper_names or not all(map(is_description, memory_people)) else 0


def extract_answer_excerpt(
    cross_encoder: CrossEncoder, question: Question, scored_candidate: ScoredCandidate
) -> AnnotatedText:
    """Return the statements that answer `question`, or the full text if no single clause does."""
    row = scored_candidate.candidate.row
    annotated_text, statements = row.annotated_text, row.annotated_text.split_statements(split_coordinated=False)
    if len(statements) < 2 or not scored_candidate.value or scored_candidate.logit < 0:
        return annotated_text
    answer_words = set(tokenize_words(scored_candidate.value))
    answer_statement = max(
        statements,
        key=lambda statement: len(
            answer_words.intersection(tokenize_words(annotated_text.resolve_references([statement])))
        ),
    )
    if not row.clauses or len(statements) > _MAX_CLAUSES:
        return annotated_text.build_excerpt([answer_statement])

    def is_answer(statement: Statement) -> bool:
        return (
            cross_encoder.score_answer(
                rewrite_for_speaker(question, row),
                question.alias_map.substitute_aliases(annotated_text.resolve_references([statement])),
            ).logit
            > 0
        )

    if not is_answer(answer_statement):
        return annotated_text
    return annotated_text.build_excerpt(
        [
            candidate_statement
            for candidate_statement in statements
            if candidate_statement == answer_statement or (question.asks_for_all and is_answer(candidate_statement))
        ]
    )


def rewrite_for_speaker(question: Question, row: MemoryRow) -> str:
    """Return the question's text, rewritten from the perspective of the speaker of `row`."""
    query = question.query
    if row.speaker and row.speaker in query.speakers:
        return to_first_person(query.text, [row.speaker])
    if question.asker and query.is_first_person and row.speaker != question.asker:
        return " ".join(
            question.asker if word in rules.SINGULAR_SELF_WORDS else word for word in tokenize_words(query.text)
        )
    return query.text


def _format_memory_input(question: Question, row: MemoryRow) -> str:
    statements = None
    if (
        question.query.is_first_person
        and not question.people
        and any(clause.intent == "quote" for clause in row.clauses)
    ):
        # The "I" of quoted speech is not the user.
        statements = [
            statement
            for statement in row.annotated_text.split_statements(split_coordinated=False)
            if statement.clause.intent != "quote"
            or not is_first_person(row.annotated_text.get_span_text(statement.clause))
        ]
    memory_text = question.alias_map.substitute_aliases(row.annotated_text.resolve_references(statements))
    if len(memory_text) > _MAX_INPUT_LENGTH:
        memory_text = select_relevant_sentences(memory_text, question.query.terms, _MAX_INPUT_LENGTH)
    return f"{row.context_text}: {memory_text}" if row.kind == "passage" and row.context_text else memory_text


def _matches_metadata(question: Question, candidate: Candidate) -> bool:
    """Return whether `candidate` matches a question without topic terms, by role, period or speaker."""
    query = question.query
    if query.targets_replies:
        return True
    if query.period:
        return candidate.signals["period"] == 1 and question.personal_probability > MIN_PERSONAL_PROBABILITY
    return candidate.row.speaker in query.speakers
