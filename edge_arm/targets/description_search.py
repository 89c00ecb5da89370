"""Find the memories that match a description: by identifiers and names, then by cross-encoder score.

An uncertain match is not returned.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from edge_arm.nlu import rules
from edge_arm.nlu.aliases import AliasMap, get_entity_names, normalize_name
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.nlu.parser import parse_message
from edge_arm.relations.known_secrets import KnownSecrets
from edge_arm.retrieval import alias_lookup
from edge_arm.retrieval.embedding import Embedding
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.retrieval.qa.question import is_common_word
from edge_arm.storage.queries import memories, messages
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store
from edge_arm.targets.exact_match import ExactMatcher, StatementMatch, can_refer_to_person
from edge_arm.text.annotated_text import AnnotatedText
from edge_arm.text.annotations import Clause, ParsedMessage
from edge_arm.text.descriptions import Description, parse_description
from edge_arm.text.names import CALENDAR_WORDS, contains_name, is_latin
from edge_arm.text.synonyms import RELATIONSHIP_TERMS, get_attribute_terms, get_term_attributes
from edge_arm.text.tokens import extract_terms, get_term_prefixes, is_first_person, normalize_text

_CANDIDATE_COUNT = 12
_RERANK_CANDIDATE_COUNT = 48
_MAX_SCORE_GAP = 4.5
"""Maximum difference, in logits, between the score of a selected match and the best score."""
_SUPERSEDED_BONUS, _MIN_CONSTRAINT_SCORE = 1.5, 2.5
_TERM_COVERAGE_BONUS = 3
"""Logit bonus for a statement with every term of the description, scaled by the squared coverage for fewer terms."""
_SUPERSESSION_WEIGHT = 0.6
"""Weight of the score that the new statement supersedes the candidate."""
_MIN_ANCHORED_SCORE = -4
_MIN_SPELLING_SIMILARITY = 0.85


@dataclass(frozen=True)
class SearchResult:
    matches: list[tuple[MemoryRow, str]]
    """Each matching memory, with the matching part of its text."""
    search_terms: tuple[str, ...] = ()


class TargetRequest(NamedTuple):
    """A description of memories, with the parser's results for the request that contained it."""

    text: str
    is_exhaustive: bool
    """True if the request targets every memory about its subject."""
    people: Sequence[str]
    names: Sequence[str]
    """The people and things named in the request."""

    @classmethod
    def from_clause(cls, text: str, parsed: ParsedMessage, clause: Clause) -> TargetRequest:
        names = get_entity_names(AnnotatedText(parsed.text, parsed.clauses[parsed.clauses.index(clause) :]))
        return cls(text, clause.intent == "forget_about", parsed.get_entity_texts(clause, "who"), names)

    @classmethod
    def parse(cls, text: str) -> TargetRequest:
        """Parse the bare description `text`.

        It is prefixed with "forget", since the parser was trained on full requests.
        """
        parsed = parse_message(f"forget {parse_description(text).text}")
        return cls.from_clause(text, parsed, parsed.clauses[0])


class DescriptionSearch:
    def __init__(
        self,
        store: Store,
        index_manager: IndexManager,
        embedding: Embedding,
        cross_encoder: CrossEncoder,
        statuses: Collection[str],
        successor: str = "",
    ) -> None:
        """Configure the search.

        A `successor` implies that an older statement exists and that the change is reversible.
        """
        self._store, self._index_manager, self._embedding, self._cross_encoder = (
            store,
            index_manager,
            embedding,
            cross_encoder,
        )
        self._statuses, self._successor = statuses, successor
        self._exact_matcher = ExactMatcher(store, index_manager, statuses, include_replies=not successor)

    def find_memories(self, request: TargetRequest) -> SearchResult:
        text = request.text
        description = parse_description(text)
        if not description.identifiers and " " in text and text in self._store.get_cache(KnownSecrets):
            return SearchResult(
                _group_by_row(self._find_by_all_terms(text)), (text,)
            )  # A passphrase is matched exactly.
        matches, search_terms = self._find_matches(description, request)
        query_words = description.get_topic_words([])
        if not description.names and not description.identifiers and not any(map(is_common_word, query_words)):
            # The words may be a passphrase, and a near match is a different passphrase.
            matches = [
                match for match in matches if not any(_is_near_match(word, match.row.text) for word in query_words)
            ]
        if description.excluded_text:
            excluded_matches = self._rerank_matches(parse_description(description.excluded_text), matches, [])
            return SearchResult(
                _group_by_row(
                    [
                        candidate
                        for candidate in matches
                        if candidate not in excluded_matches or len(excluded_matches) == len(matches)
                    ]
                )
            )
        if "active" in self._statuses and not description.refers_to_former:
            matches += self._find_matching_successors(description, matches)
        return SearchResult(_group_by_row(matches), search_terms)

    def find_by_person(self, name: str) -> SearchResult:
        """Return every statement about or by the person `name`, including under their aliases."""
        is_proper_name = name.islower() and (rules.is_proper_name(name) or not extract_terms(name))
        matches, search_terms = self._find_by_subject(name.title() if is_proper_name else name)
        return SearchResult(_group_by_row(matches), search_terms)

    def find_message_ids(self, text: str) -> list[int]:
        """Return the ids of the user messages that match the description `text` and produced no memory, such as
        questions.
        """
        query_terms = extract_terms(" ".join(parse_description(text).get_topic_words([])))
        pattern = "|".join(re.escape(spelling) for term in query_terms for spelling in get_term_prefixes(term))
        user_messages = (
            [row for row in messages.select_by_any_field(self._store, pattern) if row.role == "user"]
            if query_terms
            else []
        )
        user_messages = sorted(
            user_messages, key=lambda row: (len(set(query_terms).intersection(extract_terms(row.text))), row.id)
        )[-_CANDIDATE_COUNT:]
        memory_fingerprints = {
            fingerprint
            for row in memories.select_by_fingerprints(self._store, [row.fingerprint for row in user_messages])
            for fingerprint in row.fingerprints
        }
        return [
            row.id
            for row in user_messages
            if row.fingerprint not in memory_fingerprints and self._cross_encoder.score_description(text, row.text) > 0
        ]

    def _find_matches(
        self, description: Description, request: TargetRequest
    ) -> tuple[list[StatementMatch], tuple[str, ...]]:
        is_aliased = len({is_latin(name) for name in description.names}) > 1
        is_exhaustive = (request.is_exhaustive or is_aliased) and not description.is_possessive
        anchors, exact_matches = self._find_anchors(description, request, is_exhaustive)
        query_words = description.get_topic_words(anchors)
        if not anchors and is_exhaustive and query_words:
            people = request.people
            matches, search_terms = self._find_by_subject(
                people[0]
                if people and set(extract_terms(people[0])) >= set(extract_terms(" ".join(query_words)))
                else " ".join(query_words)
            )
            return matches or self._rerank_matches(
                description, self._retrieve_candidates(description), []
            ), search_terms
        if not anchors:
            best_matches = self._rerank_matches(
                description, self._retrieve_candidates(description), [], self._build_alias_map(request)
            )
            # The single word is itself the secret.
            if [normalize_text(description.text).removeprefix("about ")] == query_words:
                return [match for match in best_matches if not _is_near_match(query_words[0], match.resolved_text)], (
                    *query_words,
                )
            return best_matches, ()
        # An identifier is itself the target, regardless of its label. So is a name with several spellings.
        is_anchor_target = description.identifiers or (
            len(query_words) == 1 and _has_spelling_variants(anchors[0], exact_matches)
        )
        if (
            is_exhaustive or not query_words or (is_anchor_target and not description.is_possessive)
        ) and not self._successor:
            if len(anchors) == 1 and not description.identifiers:
                return self._find_by_subject(anchors[0], exact_matches)
            return exact_matches, (*anchors,)
        if len(anchors) == 1 and not description.identifiers:
            exact_matches = self._find_by_subject(anchors[0], exact_matches)[0]
        return self._rerank_matches(description, exact_matches, anchors, self._build_alias_map(request)), ()

    def _find_anchors(
        self, description: Description, request: TargetRequest, is_exhaustive: bool
    ) -> tuple[list[str], list[StatementMatch]]:
        """Return the anchors (identifiers or names) of `description`, and the statements that contain them."""
        if description.identifiers:
            exact_matches = self._exact_matcher.find_by_identifiers(description.identifiers)
            if exact_matches or not self._successor:
                return [identifier.text for identifier in description.identifiers], exact_matches
        anchors, groups = [], []
        for name in self._split_adjacent_names(description.names) or self._find_lowercase_names(description):
            exact_matches = self._exact_matcher.find_by_name(name)
            # An unmatched capitalized first word is not a name, and a successor may introduce a new name.
            is_sentence_initial = (
                description.text.startswith(name) and " " not in name and not description.is_possessive
            )
            if exact_matches or not (is_sentence_initial or contains_name(self._successor, name)):
                anchors.append(name)
                groups.append(exact_matches)
        match_keys = [{match.key for match in group} for group in groups]
        common_matches = (
            [match for match in groups[0] if all(match.key in group for group in match_keys)] if groups else []
        )
        is_single_name = len({is_latin(name) for name in anchors}) > 1 or not description.get_topic_words(anchors)
        if common_matches and not (is_exhaustive or is_single_name):
            return anchors, common_matches
        if is_exhaustive and len(groups) > 1 and common_matches and len(request.people) < 2:
            return anchors[:1], groups[0]  # The second name only disambiguates the first.
        if not is_exhaustive and description.get_topic_words(anchors) and not all(groups):
            return anchors, []
        return anchors, list({match.key: match for group in groups for match in group}.values())

    def _split_adjacent_names(self, names: Sequence[str]) -> list[str]:
        """Split each capitalized sequence that joins two names, such as "Noor Maple" in "Noor Maple committee"."""
        split_names = []
        for name in names:
            parts, split_index = name.split(), 0
            if len(parts) > 1 and not self._exact_matcher.find_by_name(name):
                split_index = next(
                    (
                        word_count
                        for word_count in range(len(parts) - 1, 0, -1)
                        if self._has_cooccurrence(parts[:word_count], parts[word_count:])
                    ),
                    0,
                )
            split_names += [" ".join(parts[:split_index]), " ".join(parts[split_index:])] if split_index else [name]
        return split_names

    def _has_cooccurrence(self, first_name_words: list[str], second_name_words: list[str]) -> bool:
        return any(
            contains_name(match.resolved_text, " ".join(second_name_words))
            for match in self._exact_matcher.find_by_name(" ".join(first_name_words))
        )

    def _find_lowercase_names(self, description: Description) -> list[str]:
        """Return a lowercase phrase of `description` that occurs in the store only as a proper
        name, if there is one.
        """
        query_words = description.get_topic_words([])
        with self._index_manager.lock_index() as index:
            ngrams = [
                " ".join(query_words[i : i + word_count])
                for word_count in (3, 2, 1)
                for i in range(len(query_words) - word_count + 1)
            ]
            entity_ngrams = [
                ngram
                for ngram in ngrams
                if index.entities.count_occurrences(ngram) and RELATIONSHIP_TERMS.isdisjoint(extract_terms(ngram))
            ]
        for ngram in entity_ngrams:
            ngram_pattern = re.compile(rf"(?i:\b{re.escape(ngram)}\b)(?<=\S)")
            occurrences = [
                match
                for row in self._exact_matcher.find_by_terms(extract_terms(ngram)[:1])
                for match in ngram_pattern.finditer(row.text)
            ]
            if (
                occurrences
                and not any(match[0].islower() for match in occurrences)
                and any(match.start() for match in occurrences)
            ):
                return [ngram]
        return []

    def _find_by_subject(
        self, name: str, exact_matches: list[StatementMatch] | None = None
    ) -> tuple[list[StatementMatch], tuple[str, ...]]:
        """Return every statement about the person, thing or topic `name`, and the names that refer to it."""
        if exact_matches is None:
            exact_matches = (
                self._exact_matcher.find_by_name(name) if not name.islower() else self._find_by_all_terms(name)
            )
        exact_matches = [match for match in exact_matches if can_refer_to_person(match, name)]
        with self._index_manager.lock_index() as index:
            aliases = alias_lookup.find_aliases(index, [name], None, self._statuses).aliases_by_name[name]
        rows = [row for alias in aliases for row in self._exact_matcher.find_by_terms(normalize_name(alias))]
        alias_clause_keys = {
            (row.id, statement.clause)
            for row, statements in alias_lookup.select_statements_about(rows, name, aliases)
            for statement in statements
        }
        exact_matches += [
            match
            for match in self._exact_matcher.build_matches(rows)
            if (match.row.id, match.statement.clause) in alias_clause_keys
        ]
        proper_names = filter(rules.is_proper_name, aliases)
        # A name that is also a month or a common word, such as May or Will, must not be erased everywhere.
        search_terms = (
            candidate_name
            for candidate_name in (name.removeprefix("my "), *proper_names)
            if extract_terms(candidate_name) and candidate_name.lower() not in CALENDAR_WORDS
        )
        return list({match.key: match for match in exact_matches}.values()), tuple(search_terms)

    def _find_by_all_terms(self, topic: str) -> list[StatementMatch]:
        query_terms = set(extract_terms(topic))
        return [
            candidate
            for candidate in self._exact_matcher.build_matches(self._exact_matcher.find_by_terms(query_terms))
            if query_terms.issubset(extract_terms(candidate.resolved_text))
        ]

    def _build_alias_map(self, request: TargetRequest) -> AliasMap:
        with self._index_manager.lock_index() as index:
            return alias_lookup.find_aliases(index, request.names, None)

    def _retrieve_candidates(self, description: Description) -> list[StatementMatch]:
        self._embedding.check_embedder_identity(self._store)
        vector = self._embedding.embed_texts(
            [description.text, self._successor] if self._successor else [description.text]
        )
        query_terms = set(extract_terms(" ".join(description.get_topic_words([]))))
        related_terms = {
            related_term
            for attribute in get_term_attributes(query_terms)
            for related_term in get_attribute_terms(attribute)
        }
        with self._index_manager.lock_index() as index:
            weights = np.zeros(len(index.columns["id"]), np.float32)
            for term in query_terms | related_terms:
                weights[np.union1d(index.keywords[term], index.context_terms[term])] += (
                    1 if term in query_terms else 0.3
                )
            slots = np.union1d(
                index.vectors.find_nearest_slots(vector[0], 4 * _CANDIDATE_COUNT),
                np.argsort(-weights)[: 8 * _CANDIDATE_COUNT],
            )
            slots = slots[index.columns["id"][slots] > 0]
            ranking_scores = index.vectors.get_vectors(slots) @ vector.mean(0) + weights[slots] / max(
                len(query_terms), 1
            )
            rows = index.get_rows(index.get_ids(slots[np.argsort(-ranking_scores, kind="stable")]))
        # A first-person description does not match statements by other speakers.
        is_about_user = is_first_person(description.text)
        rows = [row for row in rows if self._exact_matcher.is_eligible(row) and not (is_about_user and row.speaker)]
        exact_rows = [
            row for row in rows[_CANDIDATE_COUNT:] if query_terms and query_terms.issubset(extract_terms(row.text))
        ]
        return self._exact_matcher.build_matches(rows[:_CANDIDATE_COUNT] + exact_rows)

    def _rerank_matches(
        self,
        description: Description,
        matches: list[StatementMatch],
        anchors: list[str],
        alias_map: AliasMap | None = None,
    ) -> list[StatementMatch]:
        query_terms = set(extract_terms(" ".join(description.get_topic_words(anchors))))
        if not (query_terms or anchors):
            return []
        matches = sorted(matches, key=lambda match: -len(query_terms.intersection(extract_terms(match.resolved_text))))[
            :_RERANK_CANDIDATE_COUNT
        ]
        resolved_texts = {
            match.key: _prepend_anchor(match.resolved_text, anchors, alias_map or AliasMap()) for match in matches
        }
        scores = {
            match_key: self._score_statement(description, resolved_text, query_terms)
            for match_key, resolved_text in resolved_texts.items()
        }
        for match in matches if description.refers_to_former else ():
            scores[match.key] += _SUPERSEDED_BONUS * (match.row.status == "superseded")
        # A successor implies that an older statement exists. If it is also anchored, the threshold is lower.
        is_anchored = self._successor and (anchors or any(word[0].isdigit() for word in query_terms))
        accepted_matches = [
            match for match in matches if scores[match.key] > (_MIN_ANCHORED_SCORE if is_anchored else 0)
        ]
        if description.refers_to_former:  # Prefer superseded statements, and exclude their successors.
            accepted_matches = (
                [match for match in accepted_matches if match.row.status != "active"]
                or self._find_predecessors(accepted_matches)
                or accepted_matches
            )
        best_score = max((scores.get(match.key, 0) for match in accepted_matches), default=0)
        min_score = max(best_score - _MAX_SCORE_GAP, 0) if best_score > 0 else best_score
        selected_matches = [match for match in accepted_matches if scores.get(match.key, best_score) >= min_score]
        return (
            selected_matches + self._find_dependent_clauses(description, selected_matches)
            if self._successor
            else selected_matches
        )

    def _score_statement(self, description: Description, resolved_text: str, query_terms: set[str]) -> float:
        term_coverage = len(query_terms.intersection(extract_terms(resolved_text))) / max(len(query_terms), 1)
        if not self._cross_encoder.is_ready():
            return 1 if term_coverage == 1 else _MIN_ANCHORED_SCORE
        description_variants = (
            {description.text, description.present_tense_text} if description.refers_to_former else {description.text}
        )
        score = (
            max(self._cross_encoder.score_description(variant, resolved_text) for variant in description_variants)
            + _TERM_COVERAGE_BONUS * term_coverage**2
        )
        if (
            not term_coverage
            and 0 < score < _MIN_CONSTRAINT_SCORE
            and self._cross_encoder.score_constraint(resolved_text) > _MIN_CONSTRAINT_SCORE
        ):
            score = 0  # A false positive here would erase a constraint, such as an allergy.
        return (
            score
            + _SUPERSESSION_WEIGHT * max(self._cross_encoder.score_supersession(resolved_text, self._successor), 0)
            if self._successor
            else score
        )

    def _find_dependent_clauses(
        self, description: Description, selected_matches: list[StatementMatch]
    ) -> list[StatementMatch]:
        """Return the sibling clauses that depend on `selected_matches`, as in "I am married and live with my wife"."""
        match_keys = {match.key for match in selected_matches}
        sibling_matches = [
            candidate
            for candidate in self._exact_matcher.build_matches(match.row for match in selected_matches)
            if candidate.key not in match_keys
        ]
        return [
            sibling
            for sibling in sibling_matches
            if sibling.statement.clause not in {match.statement.clause for match in selected_matches}
            if self._cross_encoder.score_description(description.text, sibling.resolved_text) > -1
            or self._cross_encoder.score_supersession(sibling.resolved_text, self._successor) > 2
        ]

    def _find_predecessors(self, matches: list[StatementMatch]) -> list[StatementMatch]:
        """Return the statements that `matches` superseded, for a description worded like the newer statement."""
        rows = self._index_manager.get_rows(*(id_ for match in matches for id_ in match.row.replaces))
        return self._exact_matcher.build_matches(rows)

    def _find_matching_successors(
        self, description: Description, matches: list[StatementMatch]
    ) -> list[StatementMatch]:
        """Return the successors of `matches` that also fit `description`.

        For example, "where I live" may be worded like the old address but also refers to the new address.
        """
        successor_rows: dict[int, MemoryRow] = {}
        with self._index_manager.lock_index() as index:
            for row in (match.row for match in matches):
                while row.replaced_by and row.replaced_by in index.slots and row.replaced_by not in successor_rows:
                    row = index.get_row(row.replaced_by)
                    successor_rows[row.id] = row
        successor_matches = [
            match
            for match in self._exact_matcher.build_matches(successor_rows.values())
            if match.key not in {candidate.key for candidate in matches}
        ]
        query_terms = set(extract_terms(description.text))
        return [
            candidate
            for candidate in successor_matches
            if query_terms <= set(extract_terms(candidate.resolved_text))
            or self._cross_encoder.score_description(description.text, candidate.resolved_text) > -_MAX_SCORE_GAP
        ]


def _prepend_anchor(resolved_text: str, anchors: list[str], alias_map: AliasMap) -> str:
    """Normalize aliases and prepend the first anchor if absent, since the cross-encoder cannot
    match spelling variants.
    """
    resolved_text = alias_map.substitute_aliases(resolved_text)
    return (
        resolved_text
        if not anchors or any(normalize_text(anchor) in normalize_text(resolved_text) for anchor in anchors)
        else f"{anchors[0]}: {resolved_text}"
    )


def _is_near_match(word: str, text: str) -> bool:
    """Return whether `text` contains a near match of `word` but not `word` itself.

    Two passwords that differ by one letter have nearly the same vector.
    """
    if set(extract_terms(word)) <= set(extract_terms(text)):
        return False
    return bool(get_close_matches(word, normalize_text(text).replace(".", " ").split(), 1, _MIN_SPELLING_SIMILARITY))


def _has_spelling_variants(name: str, exact_matches: list[StatementMatch]) -> bool:
    """Return whether `exact_matches` contain several spellings of `name`, such as RED-FINCH and Red Finch."""
    spelling_pattern = r"[\W_]?".join(map(re.escape, filter(str.isalnum, name)))
    return (
        len(
            {
                spelling
                for match in exact_matches
                for spelling in re.findall(spelling_pattern, match.resolved_text, re.IGNORECASE)
            }
        )
        > 1
    )


def _group_by_row(matches: list[StatementMatch]) -> list[tuple[MemoryRow, str]]:
    matches_by_row: dict[int, list[StatementMatch]] = {}
    for match in matches:
        matches_by_row.setdefault(match.row.id, []).append(match)
    excerpts = []
    for _, group in sorted(matches_by_row.items()):
        row, matched_statements = group[0].row, {match.statement for match in group}
        excerpts.append(
            (
                row,
                row.text
                if matched_statements >= set(row.annotated_text.split_statements())
                else row.annotated_text.build_excerpt(matched_statements).text,
            )
        )
    return excerpts
