"""Match query words to stored words by edit distance. The typo may be in either word."""

from collections.abc import Callable, Collection

from rapidfuzz import process
from rapidfuzz.distance import OSA, JaroWinkler

from edge_arm.retrieval.index.index import Index
from edge_arm.text.tokens import get_word_terms, tokenize_words

_MIN_WORD_LENGTH = 4
_MIN_LENGTH_FOR_TWO_TYPOS = 8
_MAX_CORRECTED_WORDS = 8
_MAX_CANDIDATE_TERMS = 6


def find_stored_spellings(
    index: Index, text: str, names: Collection[str], is_word: Callable[[str], bool]
) -> dict[str, str]:
    """Map each unindexed word of `text` to its spelling in the store. Words in `names` are skipped."""
    unknown_words = [
        word
        for word in dict.fromkeys(word.removesuffix("'s") for word in tokenize_words(text))
        if len(word) >= _MIN_WORD_LENGTH and word.isascii() and word.isalpha() and word not in names
        if get_word_terms(word) and not index.keywords.count_occurrences(get_word_terms(word)[0])
    ]
    corrections = {word: _find_nearest_spelling(index, word, is_word) for word in unknown_words[:_MAX_CORRECTED_WORDS]}
    return {word: stored_spelling for word, stored_spelling in corrections.items() if stored_spelling}


def _find_nearest_spelling(index: Index, word: str, is_word: Callable[[str], bool]) -> str | None:
    edit_distances: dict[str, int] = {}
    similar_terms = process.extract(
        word, index.vocabulary.get_terms_by_initial(word), scorer=JaroWinkler.similarity, limit=_MAX_CANDIDATE_TERMS
    )
    for term, *_ in similar_terms:
        if is_word(term) and not is_word(word):
            edit_distances[term] = OSA.distance(word, term)
        for id_ in index.get_ids(index.keywords.get_latest_slots(term, 2)):
            for stored_word in (token.removesuffix("'s") for token in tokenize_words(index.get_text(id_))):
                if get_word_terms(stored_word) == (term,) and not (
                    is_word(word) and is_word(stored_word)
                ):  # "Safe" is not "sale".
                    edit_distances[stored_word] = OSA.distance(word, stored_word)
    nearest_word = min(edit_distances, key=edit_distances.__getitem__, default="")
    # Two rare words with an edit distance above 1 may be different words, such as drug names.
    max_distance = 2 if len(word) >= _MIN_LENGTH_FOR_TWO_TYPOS and (is_word(word) or is_word(nearest_word)) else 1
    return nearest_word if nearest_word and edit_distances[nearest_word] <= max_distance else None
