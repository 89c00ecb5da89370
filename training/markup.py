"""Parse the annotated message format that README.md describes. Run this module to validate the files."""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from edge_arm.nlu.labels import INTENTS, SPAN_KINDS

TRAINING_DIRECTORY = Path(__file__).parent
_CLAUSE_PATTERN = re.compile(r"(\w+)(?:\^(.+?))?: (.+)")
_SPAN_PATTERN = re.compile(r"\[(\w+) ([^\[\]=]+)(?:=([^\[\]]+))?\]")


@dataclass(eq=False)
class Segment:
    """A substring of a clause. A segment with a `kind` is an entity span."""

    text: str
    kind: str | None = None
    antecedent: Segment | None = None


@dataclass
class Clause:
    intent: str
    segments: list[Segment] = field(default_factory=list)
    topic_referent: Segment | None = None


def parse_line(line):
    """Parse `line` into a list of turns, each of which is a list of clauses."""
    spans = []
    return [[_parse_clause(text.strip(), spans) for text in turn.split(" | ")] for turn in line.split(" >> ")]


def parse_files(paths):
    return [parse_line(line) for path in paths for line in path.read_text("utf-8").splitlines() if line.strip()]


def get_plain_text(clause):
    return "".join(segment.text for segment in clause.segments)


def resolve_references(clause):
    """Return the text of `clause` with references resolved, as the cross-encoder receives it."""
    segment_texts = (
        segment.antecedent.text if segment.kind == "ref" and segment.antecedent else segment.text
        for segment in clause.segments
    )
    return (f"{clause.topic_referent.text}: " if clause.topic_referent else "") + "".join(segment_texts).removeprefix(
        "and "
    )


def _parse_clause(markup_text, spans):
    match = _CLAUSE_PATTERN.fullmatch(markup_text)
    if not match or match[1] not in INTENTS:
        raise ValueError(f"clause does not start with a known intent: {markup_text!r}")
    clause, position = Clause(match[1], topic_referent=_find_antecedent(match[2], spans)), 0
    for span in _SPAN_PATTERN.finditer(match[3]):
        if span[1] not in SPAN_KINDS:
            raise ValueError(f"{span[1]} is not a valid span kind")
        spans.append(Segment(span[2], span[1], _find_antecedent(span[3], spans)))
        clause.segments += [Segment(match[3][position : span.start()]), spans[-1]]
        position = span.end()
    clause.segments.append(Segment(match[3][position:]))
    if any("[" in segment.text or "]" in segment.text for segment in clause.segments):
        raise ValueError(f"unmatched bracket in {markup_text!r}")
    return clause


def _find_antecedent(referent_text, spans):
    if not referent_text:
        return None
    for span in reversed(spans):
        if span.text.lower() == referent_text.lower():
            return span.antecedent if span.kind == "ref" else span
    raise ValueError(f"no earlier span has the text {referent_text!r}")


if __name__ == "__main__":
    error_count = 0
    for path in list(map(Path, sys.argv[1:])) or sorted(TRAINING_DIRECTORY.glob("messages/*.txt")):
        for line_number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
            try:
                parse_line(line) if line.strip() else None
            except ValueError as error:
                error_count += 1
                print(f"{path}:{line_number}: {error}")
    sys.exit(bool(error_count))
