"""Detect sentences that paraphrase a purged sentence or contain its names or identifiers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from edge_arm.retrieval.index.index import Index
from edge_arm.storage.queries import memories
from edge_arm.storage.store import Store
from edge_arm.text.identifiers import compile_prefilter_pattern, extract_identifier_forms, extract_identifiers
from edge_arm.text.names import contains_name, extract_non_initial_names
from edge_arm.text.sentences import split_sentences
from edge_arm.text.tokens import canonicalize_text, extract_terms, get_term_prefixes, normalize_text

MAX_PREFILTER_TEXTS = 200
"""At or above this many texts or patterns, they are not searched for individually."""
_MIN_TERM_OVERLAP = 0.6


class RetainedTerms:
    """The terms in the user's retained memories. A term that occurs there is not specific to the purged memory."""

    def __init__(self, store: Store, index: Index, remainders: Mapping[int, str]) -> None:
        """Initialize from `index`. `remainders` maps the id of each purged memory to its retained text."""
        self._store, self._index, self._remainders = store, index, remainders
        self._retained_mask = ~index.columns["reply"]
        self._retained_mask[[index.slots[id_] for id_ in remainders if id_ in index.slots]] = False
        self._remainder_term_counts = Counter(term for text in remainders.values() for term in extract_terms(text))

    def count_occurrences(self, term: str) -> int:
        return int(self._retained_mask[self._index.keywords[term]].sum()) + self._remainder_term_counts[term]

    def has_identifier(self, forms: frozenset[str], pattern: re.Pattern[str]) -> bool:
        rows = (row for row in memories.select_by_text_pattern(self._store, pattern.pattern) if row.role == "user")
        matches = (
            match for row in rows for match in pattern.finditer(normalize_text(self._remainders.get(row.id, row.text)))
        )
        excerpts = (match.string[max(match.start() - 80, 0) : match.end() + 40] for match in matches)
        return any(not forms.isdisjoint(extract_identifier_forms(text)) for text in excerpts)


class ParaphraseMatcher:
    def __init__(
        self, texts: Iterable[str], search_terms: Sequence[str], retained_terms: RetainedTerms | None = None
    ) -> None:
        """Index the purged `texts`. `search_terms` are the identifiers, names and topics given in the request."""
        sentences = [sentence for text in set(texts) for sentence in split_sentences(text)]
        request_identifiers = [
            identifier for search_term in search_terms for identifier in extract_identifiers(search_term)
        ]
        self._identifier_forms = {form for identifier in request_identifiers for form in identifier.forms}
        self._names = {search_term for search_term in search_terms if not extract_identifiers(search_term)}
        self._topics = {
            frozenset(extract_terms(search_term)) for search_term in self._names if search_term.islower()
        } - {frozenset()}
        self._patterns = [compile_prefilter_pattern(identifier).pattern for identifier in request_identifiers]
        self._term_sets_by_rarest_term: dict[str, set[frozenset[str]]] = defaultdict(set)
        self._canonical_texts: set[str] = set()
        retained_terms = retained_terms if len(sentences) < MAX_PREFILTER_TEXTS else None
        purged_term_counts = Counter(term for sentence in sentences for term in set(extract_terms(sentence)))
        for sentence in sentences:
            self._add_sentence(sentence, retained_terms, purged_term_counts)
        keys = {*self._term_sets_by_rarest_term, *(term for name in self._names for term in extract_terms(name))} - {""}
        patterns = self._patterns + [re.escape(spelling) for key in keys for spelling in get_term_prefixes(key)]
        self.prefilter_pattern = (
            re.compile("|".join(patterns) if len(patterns) < MAX_PREFILTER_TEXTS else "") if patterns else None
        )

    def __contains__(self, text: str) -> bool:
        if not text or not self.prefilter_pattern:
            return False
        if not self.prefilter_pattern.search(
            normalize_text(text)
        ):  # A name in another script matches only phonetically.
            return not text.isascii() and any(contains_name(text, name) for name in self._names)
        return any(self._is_paraphrase(sentence) for sentence in split_sentences(text))

    def _add_sentence(
        self, sentence: str, retained_terms: RetainedTerms | None, purged_term_counts: Counter[str]
    ) -> None:
        sentence_terms = frozenset(extract_terms(sentence))
        if not sentence_terms:  # A sentence without content terms matches only its duplicates.
            self._canonical_texts.add(canonicalize_text(sentence))
            self._patterns.append(max(re.findall("[a-z]+", normalize_text(sentence)), key=len, default=""))
        # Index by the rarest term: "Eve lives in Berlin" is not a paraphrase of "Dana lives in Berlin".
        get_frequency = retained_terms.count_occurrences if retained_terms else purged_term_counts.__getitem__
        self._term_sets_by_rarest_term[
            min(sentence_terms, key=lambda term: (get_frequency(term), -len(term), term), default="")
        ].add(sentence_terms)
        if not retained_terms:
            return
        for identifier in extract_identifiers(sentence):
            if identifier.is_distinctive and not retained_terms.has_identifier(
                identifier.forms, compile_prefilter_pattern(identifier)
            ):
                self._identifier_forms |= identifier.forms
                self._patterns.append(compile_prefilter_pattern(identifier).pattern)
        self._names |= {
            name
            for name in extract_non_initial_names(sentence)
            if not any(map(retained_terms.count_occurrences, extract_terms(name)))
        }

    def _is_paraphrase(self, sentence: str) -> bool:
        sentence_terms = set(extract_terms(sentence))
        if any(topic <= sentence_terms for topic in self._topics) or (
            not sentence_terms and canonicalize_text(sentence) in self._canonical_texts
        ):
            return True
        candidate_term_sets = (
            purged_terms for term in sentence_terms for purged_terms in self._term_sets_by_rarest_term.get(term, ())
        )
        if any(
            len(purged_terms & sentence_terms) >= _MIN_TERM_OVERLAP * len(purged_terms)
            for purged_terms in candidate_term_sets
        ):
            return True
        if self._identifier_forms and not self._identifier_forms.isdisjoint(extract_identifier_forms(sentence)):
            return True
        return any(contains_name(sentence, name) for name in self._names)
