"""GAM-RAG's propagation: entities activate their sentences, and the top sentences activate further entities."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from edge_arm.retrieval.index import titles
from edge_arm.retrieval.index.index import Index
from edge_arm.retrieval.query import Query
from edge_arm.scoring.gam_rag import Vector
from edge_arm.text.names import extract_names
from edge_arm.text.tokens import extract_terms, tokenize_words

MAX_HOPS = 3
_MAX_SEEDS_PER_HOP = 3
_MAX_ENTITIES_PER_SEED = 5
_MAX_ENTITY_FREQUENCY = 40
_MAX_NAME_WORDS = 6
_NON_SUBJECT_WEIGHT = 0.3


class EntityActivation(NamedTuple):
    weight: float
    origin: int | None
    """Position of the message that activated the entity. That message receives no bonus from the entity."""


class EntityGraph:
    def __init__(self, index: Index, query: Query, similarities: Vector) -> None:
        self._index, self._query, self._similarities = index, query, similarities
        self._visited_entities = {name for speaker in query.speakers for name in extract_names(speaker)}

    def find_entity_matches(self) -> dict[int, float]:
        """Return a bonus for each slot that contains an entity of the query, matched case-insensitively."""
        query_words = [word.removesuffix("'s") for word in tokenize_words(self._query.text)][:60]
        entities: dict[str, EntityActivation] = {}
        start = 0
        while start < len(query_words):
            ngrams = (
                query_words[start:end] for end in range(min(start + _MAX_NAME_WORDS, len(query_words)), start, -1)
            )
            ngram = next((ngram for ngram in ngrams if self._is_entity(" ".join(ngram))), [])
            if ngram and " ".join(ngram) not in self._visited_entities:
                entities[" ".join(ngram)] = EntityActivation(1.0, None)
            start += len(ngram) or 1
        return self._activate_slots(entities, set())

    def find_title_matches(self) -> dict[int, float]:
        """Return a weight for each slot whose title occurs in the query."""
        return self._filter_active_slots(
            titles.find_mentioned_titles(self._query.text, self._index.titles, self._index.keywords), None
        )

    def find_citations(self, seeds: dict[int, float]) -> dict[int, float]:
        """Return a weight for each slot whose title occurs in the text of one of `seeds`."""
        max_weights: dict[int, float] = {}
        for seed, weight in seeds.items():
            weights = titles.find_mentioned_titles(
                self._index.get_text(self._get_memory_id(seed)), self._index.titles, self._index.keywords
            )
            for slot, match_weight in self._filter_active_slots(weights, seed).items():
                max_weights[slot] = max(max_weights.get(slot, 0), weight * match_weight)
        return max_weights

    def propagate_activation(self, seeds: dict[int, float], gate: Callable[[int], float]) -> dict[int, float]:
        """Return Σ log(1 + bonus) / hop for each slot reached from `seeds`, the best-matching sentences."""
        totals: dict[int, float] = defaultdict(float)
        visited_positions: set[int] = set()
        for hop in range(1, MAX_HOPS + 1):
            visited_positions.update(int(self._index.columns["place"][slot]) for slot in seeds)
            bonuses = self._activate_slots(self._select_entities(seeds), visited_positions if hop > 1 else set())
            if not bonuses:
                break
            slots = list(bonuses)
            similarities = self._similarities[slots].tolist()
            weights = {
                target_slot: bonuses[target_slot] * (0.5 + max(similarity, 0)) * gate(target_slot)
                for target_slot, similarity in zip(slots, similarities, strict=True)
            }
            for slot, weight in weights.items():
                totals[slot] += math.log1p(max(weight, 0)) / hop
            seeds = {
                slot: weights[slot] for slot in sorted(weights, key=lambda slot: -weights[slot])[:_MAX_SEEDS_PER_HOP]
            }
        return totals

    def _select_entities(self, seeds: dict[int, float]) -> dict[str, EntityActivation]:
        """Return, for each seed, its rarest unvisited entities that also occur in another message."""
        message_positions = self._index.columns["place"]
        entities: dict[str, EntityActivation] = {}
        for slot, weight in seeds.items():
            candidate_names = [
                name
                for name in self._index.get_entity_names(self._get_memory_id(slot))
                if name not in self._visited_entities and self._is_entity(name)
                if (message_positions[self._index.entities[name]] != message_positions[slot]).any()
            ]
            for name in sorted(candidate_names, key=self._index.entities.count_occurrences)[:_MAX_ENTITIES_PER_SEED]:
                if name not in entities or weight > entities[name].weight:
                    entities[name] = EntityActivation(weight, int(message_positions[slot]))
        return entities

    def _activate_slots(self, entities: dict[str, EntityActivation], excluded_positions: set[int]) -> dict[int, float]:
        self._visited_entities.update(entities)
        message_positions, is_active = self._index.columns["place"], self._index.columns["current"]
        bonuses: dict[int, float] = {}
        for name, (weight, origin) in entities.items():
            entity_slots, subject_slots = self._index.entities[name], self._index.leading_entities[name].tolist()
            active_slots = entity_slots[is_active[entity_slots]]
            for slot, position in zip(active_slots.tolist(), message_positions[active_slots].tolist(), strict=True):
                if position != origin and position not in excluded_positions:
                    match_weight = (
                        1 / len(entity_slots) ** 0.15
                        if slot in subject_slots
                        else _NON_SUBJECT_WEIGHT / len(entity_slots) ** 0.5
                    )
                    bonuses[slot] = max(bonuses.get(slot, 0), weight * match_weight)
        return bonuses

    def _is_entity(self, name: str) -> bool:
        frequency = self._index.entities.count_occurrences(name)
        if not 0 < frequency <= _MAX_ENTITY_FREQUENCY:
            return False
        # A word that occurs mostly in lower case was capitalized only because it started a sentence.
        return " " in name or all(
            self._index.keywords.count_occurrences(term) <= 4 * frequency + 2 for term in extract_terms(name)
        )

    def _filter_active_slots(self, weights: dict[int, float], origin: int | None) -> dict[int, float]:
        """Return `weights` without retired slots and without the message or document of `origin`."""
        columns = self._index.columns
        group_ids = columns["thread" if origin is not None and columns["thread"][origin] else "place"]
        origin_group_id = None if origin is None else group_ids[origin]
        return {
            slot: match_weight
            for slot, match_weight in weights.items()
            if columns["current"][slot] and group_ids[slot] != origin_group_id
        }

    def _get_memory_id(self, slot: int) -> int:
        return int(self._index.columns["id"][slot])
