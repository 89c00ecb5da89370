"""A parsed question, with its references resolved and its spelling matched to the store."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from edge_arm import models
from edge_arm.nlu import rules
from edge_arm.nlu.aliases import AliasMap, get_entity_names, get_person_names, is_specific_person
from edge_arm.nlu.labels import QUESTION_INTENTS
from edge_arm.retrieval import alias_lookup, spelling
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.retrieval.query import Query
from edge_arm.retrieval.search import Searcher
from edge_arm.text.annotated_text import AnnotatedText
from edge_arm.text.annotations import Clause, Intent, ParsedMessage
from edge_arm.text.tokens import extract_terms, normalize_for_matching, tokenize_words

_WORD_PATTERN = re.compile(r"[^\W\d_]+")
_MIN_INTENT_PROBABILITY = 0.3


@dataclass(frozen=True)
class Question:
    intent: Intent
    query: Query
    alias_map: AliasMap
    asker: str | None
    personal_probability: float
    """Probability that only the user's stored memories can answer the question."""
    asks_for_history: bool
    asks_for_all: bool
    people: tuple[str, ...]
    """The people that the question refers to by name or by relationship."""


def build_question(
    searcher: Searcher,
    index_manager: IndexManager,
    parsed_message: ParsedMessage,
    clauses: Sequence[Clause],
    asker: str | None = None,
) -> Question:
    """Build a question from the interrogative `clauses`. The first clause determines the intent."""
    annotated_text = AnnotatedText(parsed_message.text, tuple(sorted(clauses, key=lambda clause: clause.start)))
    text, entity_names, primary_clause = (
        annotated_text.resolve_references(),
        get_entity_names(annotated_text),
        clauses[0],
    )
    with index_manager.lock_index() as index:
        corrections = spelling.find_stored_spellings(index, text, _extract_proper_names(annotated_text), is_common_word)
        text, *entity_names = (
            _WORD_PATTERN.sub(lambda word: corrections.get(word[0].lower(), word[0]), phrase)
            for phrase in (text, *entity_names)
        )
        alias_map = alias_lookup.find_aliases(index, entity_names, asker)
    query = searcher.build_query(text)
    # Alias terms have the same weight as the name in the question.
    alias_terms = [term for term in sorted(alias_map.get_terms()) if term not in extract_terms(text)]
    query = replace(
        query,
        terms=(*query.terms, *alias_terms) if query.terms else (),
        related_terms=(*query.related_terms, *[()] * len(alias_terms)) if query.terms else (),
        targets_replies=primary_clause.intent == "ask_reply",
        speakers=query.speakers or frozenset([asker] if asker and query.is_first_person else []),
    )
    person_names = (
        _WORD_PATTERN.sub(lambda word: corrections.get(word[0].lower(), word[0]), name)
        for name in get_person_names(annotated_text)
    )
    people = tuple(filter(is_specific_person, person_names))
    probabilities = parsed_message.intent_probabilities[primary_clause]
    personal_probability = parsed_message.sum_probabilities(primary_clause, QUESTION_INTENTS)
    asks_for_all = (
        probabilities["ask_all"] + probabilities["ask_past"] + probabilities["ask_about"] > _MIN_INTENT_PROBABILITY
    )
    return Question(
        primary_clause.intent,
        query,
        alias_map,
        asker,
        personal_probability,
        probabilities["ask_past"] > _MIN_INTENT_PROBABILITY,
        asks_for_all,
        people,
    )


def is_common_word(word: str) -> bool:
    """Return whether `word` is a single token in the models' vocabulary, as common English words are."""
    return len(models.load_parser_encoder().tokenize_word(word)) == 1


def _extract_proper_names(annotated_text: AnnotatedText) -> set[str]:
    proper_names = {
        normalize_for_matching(word) for word in _WORD_PATTERN.findall(annotated_text.text)[1:] if word.istitle()
    }
    for clause in annotated_text.parsed_clauses:
        for name in (annotated_text.get_span_text(entity) for entity in clause.entities if entity.kind == "who"):
            if rules.is_proper_name(name):
                proper_names.update(word.removesuffix("'s") for word in tokenize_words(name))
    return proper_names
