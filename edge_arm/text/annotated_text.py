"""A text with its parsed clauses, with operations to resolve references and to split it into statements."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from edge_arm.text.annotations import Clause, EntitySpan, EntrySpan
from edge_arm.text.sentences import ELLIPSIS_SEPARATOR, Span, find_sentence_spans

_CONNECTOR_PATTERN = re.compile(r"(?:[\s,;&…]|(?:and|but|while|whereas|plus)\b)*")
_POSSESSIVE_SUFFIXES = ("'s", "’s", "s", "'", "’")


class Statement(NamedTuple):
    """The smallest unit of a text that can be superseded or erased independently."""

    clause: Clause
    spans: tuple[Span, ...]
    subject: tuple[Span, ...] = ()
    """Spans that name the statement's implicit subject. Without them, an excerpt would appear to be about the user."""


class AnnotatedText(NamedTuple):
    text: str
    parsed_clauses: tuple[Clause, ...] = ()

    @property
    def clauses(self) -> Sequence[Clause]:
        """The parsed clauses, or one clause per sentence if the text has not been parsed."""
        return self.parsed_clauses or [Clause("fact", *span) for span in find_sentence_spans(self.text)]

    def get_span_text(self, span: EntitySpan | Clause | EntrySpan) -> str:
        return self.text[span.start : span.end]

    def get_references(self) -> list[tuple[str, str]]:
        """Return (pronoun, referent) pairs. The pronoun is empty for the implicit topic of a clause."""
        references = [("", clause.topic) for clause in self.parsed_clauses if clause.topic]
        entities = (entity for clause in self.parsed_clauses for entity in clause.entities)
        references += [
            (self.get_span_text(entity_span), entity_span.referent)
            for entity_span in entities
            if entity_span.kind == "ref" and entity_span.referent
        ]
        return list(dict.fromkeys(references))

    def get_secrets(self) -> tuple[str, ...]:
        return tuple(
            self.get_span_text(entity_span)
            for clause in self.parsed_clauses
            for entity_span in clause.entities
            if entity_span.kind == "secret"
        )

    def split_statements(self, *, split_coordinated: bool = True) -> list[Statement]:
        """Return the statements. With `split_coordinated`, "Noor and Tom are on the committee" gives one per person."""
        statements = []
        for clause in self.clauses:
            start, end = self._trim_span(clause.start, clause.end)
            if start >= end:
                start, end = clause.start, clause.end
            subject, coordinated_entities = (
                self._find_subject_spans(clause, start),
                self._find_coordinated_entities(clause) if split_coordinated else [],
            )
            for entity in coordinated_entities:
                spans = (
                    (start, coordinated_entities[0].start),
                    (entity.start, entity.end),
                    (coordinated_entities[-1].end, end),
                )
                statements.append(Statement(clause, tuple(span for span in spans if span[0] < span[1]), subject))
            if not coordinated_entities:
                statements.append(Statement(clause, ((start, end),), subject))
        return statements

    def resolve_references(self, statements: Iterable[Statement] | None = None) -> str:
        """Return the text with each pronoun replaced by its referent, as input for the cross-encoder."""
        if statements is None:
            statements = (Statement(clause, ((clause.start, clause.end),)) for clause in self.clauses)
        resolved_text = ""
        for statement in statements:
            topic = statement.clause.topic
            statement_text = "".join(self._resolve_span(statement.clause, span) for span in statement.spans)
            resolved_text += (
                f" {topic}: {statement_text}"
                if topic and topic not in resolved_text + statement_text
                else f" {statement_text}"
            )
        return resolved_text.strip()

    def build_excerpt(self, statements: Collection[Statement]) -> AnnotatedText:
        """Return `statements` as one text, with an ellipsis for each omission between them."""
        text, offset_mappings = "", []
        for start, end in self._merge_spans(
            span for statement in statements for span in (*statement.subject, *statement.spans)
        ):
            text += ELLIPSIS_SEPARATOR if text else ""
            offset_mappings.append((start, end, len(text) - start))
            text += self.text[start:end]
        entities = _remap_spans(
            (entity for clause in self.parsed_clauses for entity in clause.entities), offset_mappings
        )
        clauses: list[Clause] = []
        for clause in sorted(
            {statement.clause for statement in statements if self.parsed_clauses}, key=lambda clause: clause.start
        ):
            clause_start = clauses[-1].end if clauses else 0
            clause_start += len(text[clause_start:]) - len(text[clause_start:].lstrip(" …"))
            clause_end = max(
                min(end, clause.end) + shift for start, end, shift in offset_mappings if start < clause.end
            )
            clause_entities = tuple(entity for entity in entities if clause_start <= entity.start < clause_end)
            entry_spans = _remap_spans(clause.entry_spans, offset_mappings)
            clauses.append(
                clause._replace(start=clause_start, end=clause_end, entities=clause_entities, entry_spans=entry_spans)
            )
        return AnnotatedText(text, tuple(clauses))

    def find_excerpt_statements(self, excerpt: str) -> list[Statement]:
        """Return the statements of this text that occur in `excerpt`."""

        def is_in_excerpt(span: Span) -> bool:
            """Return whether `span` occurs in `excerpt` as whole words: "egg" does not match "eggplant"."""
            segment = self.text[slice(*span)].strip()
            return not any(map(str.isalnum, segment)) or bool(re.search(rf"(?<!\w){re.escape(segment)}(?!\w)", excerpt))

        nonempty_statements = (
            candidate
            for candidate in self.split_statements()
            if any(map(str.isalnum, self.get_span_text(candidate.clause)))
        )
        return [statement for statement in nonempty_statements if all(map(is_in_excerpt, statement.spans))]

    def remove_excerpt(self, excerpt: str) -> AnnotatedText | None:
        """Return the text without the statements in `excerpt`, or None if `excerpt` contains none of them."""
        removed_statements = set(self.find_excerpt_statements(excerpt))
        remaining_statements = [
            candidate
            for candidate in self.split_statements()
            if candidate not in removed_statements and any(map(str.isalnum, self.get_span_text(candidate.clause)))
        ]
        return self.build_excerpt(remaining_statements) if removed_statements else None

    def _trim_span(self, start: int, end: int) -> Span:
        connector_match = _CONNECTOR_PATTERN.match(self.text, start, end) if start else None
        start = connector_match.end() if connector_match else start
        return start, start + len(self.text[start:end].rstrip(" ,;"))

    def _find_subject_spans(self, clause: Clause, start: int) -> tuple[Span, ...]:
        leading_referent = next(
            (
                entity_span.referent
                for entity_span in clause.entities
                if entity_span.kind == "ref" and entity_span.start == start
            ),
            "",
        )
        for previous_clause in self.parsed_clauses if clause.topic or leading_referent else ():
            for entity in previous_clause.entities if previous_clause.start < clause.start else ():
                if get_qualified_name(self.text, previous_clause.entities, entity) == (
                    clause.topic or leading_referent
                ):
                    possessor = _find_possessor(self.text, previous_clause.entities, entity)
                    return (((possessor or entity).start, entity.end),)
        return ()

    def _find_coordinated_entities(self, clause: Clause) -> list[EntitySpan]:
        """Return the first sequence of people or items separated only by commas and conjunctions."""
        sequence: list[EntitySpan] = []
        for first, second in pairwise(clause.entities):
            gap = self.text[first.end : second.start]
            is_same_kind = first.kind == second.kind and first.kind in ("who", "item") and not second.referent
            if is_same_kind and gap.strip() and _CONNECTOR_PATTERN.fullmatch(gap):
                sequence = [*(sequence or [first]), second]
            elif sequence:
                break
        return sequence if sequence and self.text[sequence[-2].end : sequence[-1].start].strip() != "," else []

    def _resolve_span(self, clause: Clause, span: Span) -> str:
        resolved_text, position = "", span[0]
        for entity in clause.entities:
            if entity.kind == "ref" and entity.referent and span[0] <= entity.start < span[1]:
                resolved_text += self.text[position : entity.start] + entity.referent
                position = entity.end
        return resolved_text + self.text[position : span[1]]

    def _merge_spans(self, spans: Iterable[Span]) -> Iterator[Span]:
        """Yield `spans`, merging those that overlap or are separated only by a conjunction or punctuation."""
        merged_spans: list[Span] = []
        for start, end in sorted(spans):
            if merged_spans and (
                start <= merged_spans[-1][1] or _CONNECTOR_PATTERN.fullmatch(self.text, merged_spans[-1][1], start)
            ):
                merged_spans[-1] = (merged_spans[-1][0], max(end, merged_spans[-1][1]))
            else:
                merged_spans.append((start, end))
        for start, end in merged_spans:
            segment = self.text[start:end]
            if any(map(str.isalnum, segment)) or len(merged_spans) == 1:
                yield end - len(segment.lstrip()), start + len(segment.rstrip())


def _remap_spans[Located: (EntitySpan, EntrySpan)](
    spans: Iterable[Located], offset_mappings: list[tuple[int, int, int]]
) -> tuple[Located, ...]:
    """Apply the (start, end, shift) `offset_mappings` to `spans`, dropping spans that no mapping fully contains."""
    return tuple(
        span._replace(start=span.start + shift, end=span.end + shift)
        for span in spans
        for start, end, shift in offset_mappings
        if start <= span.start and span.end <= end
    )


def get_qualified_name(text: str, entities: Sequence[EntitySpan], entity: EntitySpan) -> str:
    """Return the text of `entity` with its possessor, which distinguishes "Ana's boyfriend" from the user's."""
    entity_text = text[entity.start : entity.end]
    possessor = _find_possessor(text, entities, entity)
    if not possessor:
        return entity_text
    if possessor.kind == "ref":
        return f"{possessor.referent}'s {entity_text}" if possessor.referent else text[possessor.start : entity.end]
    return text[possessor.start : entity.end]


def collect_referents(clauses: Sequence[Clause]) -> list[str]:
    names = (
        name
        for clause in clauses
        for name in (clause.topic, *(entity_span.referent for entity_span in clause.entities))
    )
    return list(
        dict.fromkeys(
            filter(None, [*names, *(entry_span.list_name for clause in clauses for entry_span in clause.entry_spans)])
        )
    )


def remove_referents(clauses: Iterable[Clause], names: Collection[str]) -> tuple[Clause, ...]:
    def filter_name(name: str) -> str:
        return "" if name in names else name

    return tuple(
        clause._replace(
            topic=filter_name(clause.topic),
            entities=tuple(
                entity_span._replace(referent=filter_name(entity_span.referent)) for entity_span in clause.entities
            ),
            entry_spans=tuple(
                entry_span._replace(list_name=filter_name(entry_span.list_name)) for entry_span in clause.entry_spans
            ),
        )
        for clause in clauses
    )


def shift_clauses(clauses: Iterable[Clause], offset: int) -> tuple[Clause, ...]:
    return tuple(
        clause._replace(
            start=clause.start + offset,
            end=clause.end + offset,
            entities=tuple(
                entity_span._replace(start=entity_span.start + offset, end=entity_span.end + offset)
                for entity_span in clause.entities
            ),
        )
        for clause in clauses
    )


def _find_possessor(text: str, entities: Sequence[EntitySpan], entity: EntitySpan) -> EntitySpan | None:
    previous_entity = entities[entities.index(entity) - 1] if entity != entities[0] else None
    if not previous_entity or previous_entity.kind not in ("who", "ref") or entity.kind not in ("who", "item"):
        return None
    gap, previous_text = (
        text[previous_entity.end : entity.start].strip(),
        text[previous_entity.start : previous_entity.end].lower(),
    )
    if previous_entity.kind == "ref":
        return (
            previous_entity
            if not gap
            and not (entity.referent and entity.referent == previous_entity.referent)
            and previous_text in ("his", "her", "their", "its")
            else None
        )
    return (
        previous_entity
        if gap in _POSSESSIVE_SUFFIXES or (not gap and previous_text.endswith("s") and not entity.referent)
        else None
    )
