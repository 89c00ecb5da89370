"""Aliases of a person or thing, such as "my sister" and "Ana", derived from the referents in memories."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from edge_arm.nlu import rules
from edge_arm.nlu.rules import is_description
from edge_arm.text.annotated_text import AnnotatedText, get_qualified_name
from edge_arm.text.annotations import Clause
from edge_arm.text.names import TITLE_WORDS
from edge_arm.text.synonyms import RELATIONSHIP_TERMS
from edge_arm.text.tokens import extract_terms, tokenize_words

NameKey = frozenset[str]


def normalize_name(name: str) -> NameKey:
    """Return the comparison key of `name`.

    Keys are equal for "Mum" and "my mother", and for "Dr Okafor" and "okafor". "My other sister" has a distinct key.
    """
    name_words = tokenize_words(name)
    return frozenset({*extract_terms(name), *{"other"}.intersection(name_words)} - TITLE_WORDS or name_words[-1:])


def get_clause_names(annotated_text: AnnotatedText, clause: Clause) -> list[str]:
    """Return the people and things that `clause` refers to by name, description or pronoun."""
    names = [
        get_qualified_name(annotated_text.text, clause.entities, span)
        for span in clause.entities
        if span.kind in ("who", "item")
    ]
    names += [annotated_text.get_span_text(entity) for entity in clause.entities if entity.kind == "who"]
    return list(dict.fromkeys(filter(None, [*names, clause.topic, *(span.referent for span in clause.entities)])))


def get_entity_names(annotated_text: AnnotatedText) -> list[str]:
    """Return the entity names and referents in `annotated_text`, each including its possessor."""
    names = []
    for clause in annotated_text.parsed_clauses:
        names += [
            get_qualified_name(annotated_text.text, clause.entities, span)
            for span in clause.entities
            if span.kind in ("who", "item")
        ]
        names += [clause.topic, *(entity.referent for entity in clause.entities if entity.kind == "ref")]
    return list(dict.fromkeys(filter(None, names)))


def get_person_names(annotated_text: AnnotatedText) -> list[str]:
    """Return the person names, each including its possessor. "Ana's mum" gives one name, not two."""
    names = [
        get_qualified_name(annotated_text.text, clause.entities, span)
        for clause in annotated_text.parsed_clauses
        for span in clause.entities
        if span.kind == "who"
    ]
    return [
        name for name in names if not any(other_name != name and other_name.startswith(name) for other_name in names)
    ]


def get_leading_name(annotated_text: AnnotatedText, clause: Clause) -> str:
    """Return the proper name that starts `clause`: Tom, in "Tom keeps bees" and "my neighbour Tom keeps bees"."""
    name, position = "", clause.start
    for entity in clause.entities:
        if entity.kind != "who" or annotated_text.text[position : entity.start].strip(" ,"):
            break
        entity_text, position = annotated_text.get_span_text(entity), entity.end
        name = "" if is_description(entity_text) else entity_text
    return name


def get_title_keys(annotated_text: AnnotatedText, clause: Clause) -> set[NameKey]:
    """Return the keys of the names that directly precede another name, such as "Resident" in "Resident Kai"."""
    name_spans = [
        span
        for span in clause.entities
        if span.kind == "who" and not is_description(annotated_text.get_span_text(span))
    ]
    return {
        normalize_name(annotated_text.get_span_text(previous_span))
        for previous_span, next_span in pairwise(name_spans)
        if annotated_text.text[previous_span.end : next_span.start] == " "
    }


def is_specific_person(name: str) -> bool:
    """Return whether `name` is a proper name or a relationship.

    A role such as "the dentist" may be referred to in a text without any person entity.
    """
    return not is_description(name) or not RELATIONSHIP_TERMS.isdisjoint(extract_terms(name))


def iter_alias_pairs(annotated_text: AnnotatedText, *, is_current: bool = True) -> Iterator[tuple[str, str]]:
    """Yield the pairs of names that `annotated_text` links to the same person.

    Unless `is_current`, only a name adjacent to its description is yielded: a superseded "my son Owen lives in Cardiff"
    still identifies the son.
    """
    for clause in annotated_text.parsed_clauses:
        for previous_entity, entity in zip((None, *clause.entities), clause.entities, strict=False):
            is_adjacent = previous_entity and not annotated_text.text[previous_entity.end : entity.start].strip(" ,")
            if entity.kind == "who" and entity.referent and (is_current or is_adjacent):
                yield get_qualified_name(annotated_text.text, clause.entities, entity), entity.referent


def resolve_aliases(name: str, pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Return the aliases of `name` in `pairs`. A shared description such as "my sister" does not merge two people."""
    alias_graph: dict[NameKey, dict[NameKey, str]] = {}
    spellings: dict[NameKey, str] = {}
    for first, second in pairs:
        for source_name, alias in ((first, second), (second, first)):
            if normalize_name(source_name) != normalize_name(alias):
                alias_graph.setdefault(normalize_name(source_name), {})[normalize_name(alias)] = spellings[
                    normalize_name(alias)
                ] = alias
    name_key = normalize_name(name)
    full_name_keys = [key for key in alias_graph if name_key < key and _is_short_for(name, spellings[key])]
    aliases = dict(alias_graph.get(name_key) or (alias_graph[full_name_keys[0]] if len(full_name_keys) == 1 else {}))
    for key in list(aliases):
        siblings = {alias: spelling for alias, spelling in alias_graph[key].items() if not name_key <= alias}
        if not is_description(name) and not all(map(is_description, siblings.values())):
            del aliases[key]
        elif not is_description(aliases[key]):
            aliases |= {alias: spelling for alias, spelling in siblings.items() if is_description(spelling)}
    return list(aliases.values())


def _is_short_for(name: str, full_name: str) -> bool:
    """Return whether `name` abbreviates `full_name`, as a first name or "my supervisor" for "my thesis supervisor"
    does.

    Return False if `full_name` has a possessor or a modifier such as "former".
    """
    if "'" in full_name or rules.has_distinguishing_modifier(full_name):
        return False
    return extract_terms(name)[-1:] == extract_terms(full_name)[-1:] or not (
        is_description(full_name) or len(tokenize_words(full_name)) > 2
    )


@dataclass
class AliasMap:
    """Maps each name in a text to the aliases of the same person."""

    aliases_by_name: dict[str, list[str]] = field(default_factory=dict)

    def get_terms(self) -> set[str]:
        return {
            term
            for name, alias_names in self.aliases_by_name.items()
            for term in extract_terms(" ".join([name, *alias_names]))
        }

    def substitute_aliases(self, text: str) -> str:
        """Replace each alias in `text` with its primary name, so that the cross-encoder can match the person."""
        text_terms, name_keys = set(extract_terms(text)), set(map(normalize_name, self.aliases_by_name))
        for name, alias_names in self.aliases_by_name.items():
            for alias in (
                alias
                for alias in alias_names
                if not normalize_name(name) <= text_terms and normalize_name(alias) not in name_keys
            ):
                alias_pattern = r"\W+".join(map(re.escape, _strip_article(alias).split()))
                text = re.sub(
                    rf"\b(?:(?:my|our|the|{'|'.join(TITLE_WORDS)})\.? )?{alias_pattern}(?=s?\b)",
                    name.replace("\\", ""),
                    text,
                    flags=re.I,
                )
        return text


def _strip_article(name: str) -> str:
    first_word, _, remainder = name.partition(" ")
    return (
        remainder
        if remainder and (not extract_terms(first_word) or first_word.lower().rstrip(".") in TITLE_WORDS)
        else name
    )
