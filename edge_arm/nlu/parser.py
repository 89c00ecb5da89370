"""Parse a message, with the preceding turns as context, into a `ParsedMessage`."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from edge_arm import models
from edge_arm.nlu import labels, rules
from edge_arm.nlu.tokenization import MAX_INPUT_WORDS, compute_softmax, encode_pair, find_word_spans, split_words
from edge_arm.scoring.gam_rag import Vector
from edge_arm.text.annotated_text import get_qualified_name
from edge_arm.text.annotations import Clause, EntitySpan, Intent, ParsedMessage, SpanKind
from edge_arm.text.identifiers import extract_identifiers
from edge_arm.text.sentences import Span, find_sentence_spans
from edge_arm.text.tokens import extract_terms

_MIN_LINK_PROBABILITIES = {"ref": 0.4, "topic": 0.6, "name": 0.6, "name of an earlier turn": 0.9}
"""Minimum probability for resolving each link type. A wrong link attributes facts to the wrong person."""
_MIN_REFERENT_PROBABILITY = 0.6
"""Minimum probability of one referent among several for a pronoun to be bound to it."""
_STRICT_BOUNDARY_LOGIT = 7
_IDENTIFIER_WINDOW_LENGTH = 40
_NON_PERSON_PENALTY = 4
"""Logit penalty for a non-person referent of a personal pronoun."""


class _Referent(NamedTuple):
    word_range: range
    name: str
    alias: str = ""
    is_non_person: bool = False


def parse_message(text: str, previous_turns: Sequence[ParsedMessage] = ()) -> ParsedMessage:
    """Parse `text`. A long message is parsed in chunks of sentences, each with the previous chunk as context."""
    parsed_chunks: list[ParsedMessage] = []
    start_offsets = [
        start for start, _ in find_sentence_spans(text) if not text[start].islower() or "\n" in text[start - 1 : start]
    ]
    sentence_starts = set(start_offsets)
    for chunk_spans in _iter_chunks(find_word_spans(text), sentence_starts):
        context = [*previous_turns, *parsed_chunks[-1:]][-labels.MAX_CONTEXT_TURNS :]
        parsed_chunks.append(_ChunkParser(text, chunk_spans, context).parse_chunk(sentence_starts))
    return ParsedMessage(
        text,
        tuple(clause for chunk in parsed_chunks for clause in chunk.clauses),
        {clause: probability for chunk in parsed_chunks for clause, probability in chunk.intent_probabilities.items()},
        {clause: probability for chunk in parsed_chunks for clause, probability in chunk.fact_probabilities.items()},
    )


def _iter_chunks(spans: list[Span], sentence_starts: set[int]) -> Iterator[list[Span]]:
    start = 0
    while start < len(spans):
        end = start + MAX_INPUT_WORDS
        if end < len(spans):
            end = next((index for index in range(end, start, -1) if spans[index][0] in sentence_starts), end)
        yield spans[start:end]
        start = end


class _ChunkParser:
    """One forward pass of the encoder. Word indices cover the message first and then its context."""

    def __init__(self, text: str, spans: list[Span], previous_turns: Sequence[ParsedMessage]) -> None:
        self._text, self._word_spans, self._encoder = text, spans, models.load_parser_encoder()
        context, self._referents = _build_context(previous_turns, len(spans))
        message_words = [text[start:end] for start, end in spans]
        self._lowercase_words = [word.lower() for word in (*message_words, *context)]
        pair = encode_pair(message_words, context, self._encoder.tokenize_word)
        self._vectors = self._encoder.encode(pair.ids, pair.types)[pair.first_positions + pair.second_positions]

    def parse_chunk(self, sentence_starts: set[int]) -> ParsedMessage:
        message_vectors = self._vectors[: len(self._word_spans)]
        boundary_logits, tags = (
            self._encoder.apply_head("start", message_vectors)[:, 0],
            self._encoder.apply_head("tag", message_vectors).argmax(-1).tolist(),
        )
        clause_starts = [
            index
            for index, (start, _) in enumerate(self._word_spans)
            if not index
            or start in sentence_starts
            or (boundary_logits[index] > self._get_boundary_threshold(index) and self._can_split_at(start))
        ]
        intent_probabilities: dict[Clause, dict[Intent, float]] = {}
        fact_probabilities: dict[Clause, float] = {}
        for start_index, end_index in pairwise([*clause_starts, len(message_vectors)]):
            mean_vector = message_vectors[start_index:end_index].mean(0)
            clause_probabilities = dict(
                zip(labels.INTENTS, compute_softmax(self._encoder.apply_head("act", mean_vector)).tolist(), strict=True)
            )
            topic = self._resolve_referent("topic", range(start_index, end_index), range(start_index, end_index))
            entities = self._extract_entities(range(start_index, end_index), tags)
            intent = max(clause_probabilities, key=clause_probabilities.__getitem__)
            clause = Clause(
                intent, self._word_spans[start_index][0], self._word_spans[end_index - 1][1], entities, topic
            )
            intent_probabilities[clause] = clause_probabilities
            fact_probabilities[clause] = float(
                compute_softmax(np.append(self._encoder.apply_head("lasting", mean_vector), np.float64(0)))[0]
            )
        return ParsedMessage(self._text, tuple(intent_probabilities), intent_probabilities, fact_probabilities)

    def _can_split_at(self, position: int) -> bool:
        """Return whether `position` is between words and outside any identifier.

        If an identifier were split across clauses, erasing one clause would leave the other half.
        """
        prefix, suffix = (
            self._text[max(position - _IDENTIFIER_WINDOW_LENGTH, 0) : position],
            self._text[position : position + _IDENTIFIER_WINDOW_LENGTH],
        )
        window = prefix + suffix
        codes = ((window.find(code.text), code.text) for code in extract_identifiers(window) if code.is_distinctive)
        return prefix[-1:].isspace() and not any(
            0 <= offset < len(prefix) < offset + len(code) for offset, code in codes
        )

    def _get_boundary_threshold(self, index: int) -> float:
        """Return the logit above which word `index` starts a clause.

        A wrong split separates words from their subject, so the threshold is higher without punctuation and near either
        end of the text.
        """
        if not self._lowercase_words[index - 1].isalnum():
            return 0
        remaining_word_count = sum(word.isalnum() for word in self._lowercase_words[index : len(self._word_spans)])
        if index == 1 or (remaining_word_count <= 2 and extract_terms(self._lowercase_words[index])):
            return _STRICT_BOUNDARY_LOGIT
        return 3 if index < 3 or remaining_word_count < 2 else 0.7

    def _extract_entities(self, clause_range: range, tags: list[int]) -> tuple[EntitySpan, ...]:
        entities: list[EntitySpan] = []
        for kind, word_range in self._iter_entity_spans(clause_range, tags):
            entity = EntitySpan(kind, self._word_spans[word_range[0]][0], self._word_spans[word_range[-1]][1])
            if kind in labels.REFERRING_KINDS:
                referent = self._resolve_referent("ref" if kind == "ref" else "name", word_range, clause_range)
                if referent.lower() != self._text[entity.start : entity.end].lower():
                    entity = entity._replace(referent=referent)
            entities.append(entity)
            if kind in labels.REFERENT_KINDS:
                self._referents.append(
                    _Referent(
                        word_range, get_qualified_name(self._text, entities, entity), entity.referent, kind != "who"
                    )
                )
        return tuple(entities)

    def _iter_entity_spans(self, clause_range: range, tags: list[int]) -> Iterator[tuple[SpanKind, range]]:
        """Yield each entity's kind and word range.

        A leading possessive is a separate span; a bare article is dropped.
        """
        for kind_index, word_range in _decode_tags(clause_range, tags):
            kind, first_word = labels.SPAN_KINDS[kind_index], self._lowercase_words[word_range[0]]
            if kind in ("who", "item", "ref") and first_word in labels.POSSESSIVES:
                yield "ref", word_range[:1]
                kind, word_range = "who" if kind == "ref" else kind, word_range[1:]
            if word_range and (
                kind not in ("who", "item")
                or len(word_range) > 1
                or self._lowercase_words[word_range[0]] not in rules.DETERMINERS
            ):
                yield kind, word_range

    def _resolve_referent(self, link_type: str, word_range: range, clause_range: range) -> str:
        """Return the name of the referent of `word_range`, or an empty string."""
        if not self._referents:
            return ""
        encoder, link_index = self._encoder, labels.LINK_TYPES.index(link_type)
        query = encoder.apply_head(
            "clause_query" if link_type == "topic" else "span_query", self._compute_mean_vector(word_range)
        )
        keys = encoder.apply_head(
            "referent", np.array([self._compute_mean_vector(referent.word_range) for referent in self._referents])
        )
        ranks = np.minimum(np.arange(len(keys))[::-1], labels.RECENCY_RANK_COUNT - 1)
        distances = [self._get_distance_bucket(referent.word_range.start, clause_range) for referent in self._referents]
        biases = (
            encoder.get_parameter("recency")[link_index, ranks]
            + encoder.get_parameter("distance")[link_index, distances]
        )
        if link_type == "ref" and self._lowercase_words[word_range[0]] in rules.PERSONAL_PRONOUNS:
            biases = biases - _NON_PERSON_PENALTY * np.array([referent.is_non_person for referent in self._referents])
        null_probability, *referent_probabilities = compute_softmax(
            np.append(query[0], keys @ query[1:] / keys.shape[1] ** 0.5 + biases)
        ).tolist()
        # Pool the probabilities of one person's aliases, and select the most recent alias.
        name_sets = [{candidate.name.lower(), candidate.alias.lower()} - {""} for candidate in self._referents]
        pooled_probabilities = [
            sum(
                probability
                for probability, candidate in zip(referent_probabilities, name_sets, strict=True)
                if name_set & candidate
            )
            for name_set in name_sets
        ]
        best_names = name_sets[int(np.argmax(np.add(pooled_probabilities, referent_probabilities)))]
        best_index = (
            max(index for index, names in enumerate(name_sets) if names & best_names)
            if link_type != "name"
            else int(np.argmax(referent_probabilities))
        )
        if (
            1 - null_probability
            < _MIN_LINK_PROBABILITIES[
                "name of an earlier turn" if link_type == "name" and distances[best_index] > 1 else link_type
            ]
        ):
            return ""
        if (
            link_type == "ref"
            and pooled_probabilities[best_index] < _MIN_REFERENT_PROBABILITY
            and len(self._referents) > 1
        ):
            return ""
        is_plural = link_type == "ref" and self._lowercase_words[word_range[0]] in rules.PLURAL_PRONOUNS
        return self._get_coordinated_name(best_index) if is_plural else self._referents[best_index].name

    def _get_distance_bucket(self, word_index: int, clause_range: range) -> int:
        if word_index < len(self._word_spans):
            return 0 if word_index in clause_range else 1
        return 3 if labels.TURN_SEPARATOR in self._lowercase_words[word_index:] else 2

    def _get_coordinated_name(self, index: int) -> str:
        """Return the name of referent `index`, joined with a coordinated name: "they" may be "Ron and Sheila"."""
        for first, second in pairwise(self._referents[max(index - 1, 0) : index + 2]):
            if (
                second.word_range.start == first.word_range.stop + 1
                and self._lowercase_words[first.word_range.stop] in rules.CONJUNCTIONS
            ):
                return f"{first.name} and {second.name}"
        return self._referents[index].name

    def _compute_mean_vector(self, word_range: range) -> Vector:
        return np.asarray(self._vectors[word_range.start : word_range.stop].mean(0))


def _decode_tags(clause_range: range, tags: list[int]) -> list[tuple[int, range]]:
    """Decode the BIO `tags` in `clause_range` into pairs of kind index and word range."""
    spans: list[tuple[int, range]] = []
    for index in clause_range:
        if tags[index]:
            kind_index, is_inside = divmod(tags[index] - 1, 2)
            is_inside = is_inside or (
                labels.SPAN_KINDS[kind_index] in ("secret", "value") and bool(spans) and spans[-1][0] == kind_index
            )
            if is_inside and spans and spans[-1][1].stop == index:
                spans[-1] = (spans[-1][0], range(spans[-1][1].start, index + 1))
            else:
                spans.append((kind_index, range(index, index + 1)))
    return spans


def _build_context(previous_turns: Sequence[ParsedMessage], offset: int) -> tuple[list[str], list[_Referent]]:
    """Return the last words of `previous_turns` and the candidate referents among those words."""
    segments: list[tuple[list[str], _Referent | None]] = []
    for parsed_message in previous_turns:
        segments += [([labels.TURN_SEPARATOR], None)] if segments else []
        segments += [(split_words(text), referent) for text, referent in _iter_resolved_segments(parsed_message)]
    words = [word for segment_words, _ in segments for word in segment_words]
    position, referents = min(labels.MAX_CONTEXT_WORDS - len(words), 0), []
    for segment_words, referent in segments:
        if referent and segment_words and position >= 0:
            referents.append(
                referent._replace(word_range=range(offset + position, offset + position + len(segment_words)))
            )
        position += len(segment_words)
    return words[-labels.MAX_CONTEXT_WORDS :], referents


def _iter_resolved_segments(parsed_message: ParsedMessage) -> Iterator[tuple[str, _Referent | None]]:
    """Yield the segments of a turn, with pronouns replaced by their referents. The referents' word ranges are empty."""
    text, empty_range = parsed_message.text, range(0)
    for clause in parsed_message.clauses[-labels.MAX_CONTEXT_WORDS :]:
        if clause.topic:
            yield from ((clause.topic, _Referent(empty_range, clause.topic)), (":", None))
        position = clause.start
        for entity in clause.entities:
            yield text[position : entity.start], None
            if entity.kind == "ref" and entity.referent:
                yield entity.referent, _Referent(empty_range, entity.referent)
            else:
                name = get_qualified_name(text, clause.entities, entity)
                referent = _Referent(empty_range, name, entity.referent, entity.kind != "who")
                yield text[entity.start : entity.end], referent if entity.kind in labels.REFERENT_KINDS else None
            position = entity.end
        yield text[position : clause.end], None
