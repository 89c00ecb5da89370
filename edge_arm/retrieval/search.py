"""Search that returns ranked memories as hits, without running the parser or the cross-encoder."""

from edge_arm.records import Hit
from edge_arm.relations.views import MemoryConverter
from edge_arm.retrieval.embedding import Embedding
from edge_arm.retrieval.feedback_scores import FeedbackScorer
from edge_arm.retrieval.index.index import Index
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.retrieval.query import Query, parse_query
from edge_arm.retrieval.ranking import Ranker, Ranking
from edge_arm.storage.clock import Clock
from edge_arm.storage.store import Store


class Searcher:
    def __init__(self, store: Store, index_manager: IndexManager, embedding: Embedding, clock: Clock) -> None:
        self._store, self._index_manager, self._clock = store, index_manager, clock
        self.embedding = embedding
        self._clear_feedback_cache()
        store.add_erasure_callback(self._clear_feedback_cache)

    def _clear_feedback_cache(self) -> None:
        self._feedback_scorer: FeedbackScorer | None = None

    def get_revision(self) -> int:
        return self._store.revision

    def build_query(self, text: str) -> Query:
        self.embedding.check_embedder_identity(self._store)
        with self._index_manager.lock_index() as index:
            speakers = list(index.speakers)
        return parse_query(text, speakers, self._clock.now().date(), lambda text: self.embedding.embed_texts([text])[0])

    def search(self, query: Query, k: int) -> list[Hit]:
        with self._index_manager.lock_index() as index:
            ranking, converter = self.rank_memories(index, query, k), MemoryConverter(self._store, self._clock)
            return [
                Hit(converter(index.get_row(id_)), float(ranking.scores[i]), ranking.get_score_components(i))
                for i, id_ in enumerate(ranking.ids[:k])
            ]

    def get_instructions(self) -> list[str]:
        with self._index_manager.lock_index() as index:
            return [row.text for row in index.get_rows(index.get_instruction_ids())]

    def get_retired_ids(self) -> set[int]:
        with self._index_manager.lock_index() as index:
            return index.get_retired_ids()

    def rank_memories(self, index: Index, query: Query, count: int, *, include_superseded: bool = False) -> Ranking:
        decay_context, lessons = self._clock.get_decay_context(), self._store.get_lessons()
        if not (scorer := self._feedback_scorer) or lessons is not scorer.lessons:
            scorer = self._feedback_scorer = FeedbackScorer(lessons, index.vectors.width)
        effects = (
            scorer.compute_effects(index, query, decay_context.timestamp)
            if self._store.meta.is_learning_enabled
            else {}
        )
        return Ranker(index, query, effects, include_superseded).rank_memories(count, decay_context)
