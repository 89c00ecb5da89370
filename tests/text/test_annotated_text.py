import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.capture.corrections import apply_correction
from edge_arm.text.annotated_text import AnnotatedText, collect_referents, remove_referents
from edge_arm.text.annotations import Clause, EntitySpan
from training import markup


def parse_annotated_text(line):
    """Build an `AnnotatedText` from `line` in the training markup, so that no model is needed."""
    text, clauses = "", []
    for clause in markup.parse_line(line)[0]:
        text += " " if text else ""
        start, entity_spans = len(text), []
        for piece in clause.segments:
            if piece.kind:
                referent = piece.antecedent.text if piece.antecedent else ""
                entity_spans.append(EntitySpan(piece.kind, len(text), len(text) + len(piece.text), referent))
            text += piece.text
        topic = clause.topic_referent.text if clause.topic_referent else ""
        clauses.append(Clause(clause.intent, start, len(text), tuple(entity_spans), topic))
    return AnnotatedText(text, tuple(clauses))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("fact: I live in Berlin | fact: and work at Norvik", ["I live in Berlin", "work at Norvik"]),
        ("fact: My PIN is 4821, | fact: my locker is 17", ["My PIN is 4821", "my locker is 17"]),
        ("fact: [who Dana] lives in Oslo | fact^Dana: and plays chess", ["Dana lives in Oslo", "Dana … plays chess"]),
        ("fact: [who Tom] and [who Ana] live in Leeds", ["Tom … live in Leeds", "Ana live in Leeds"]),
        ("fact: I take [item zinc] and [item iron]", ["I take zinc", "I take … iron"]),
    ],
)
def test_statement_excerpt_is_self_contained_and_keeps_subject(line, expected):
    text = parse_annotated_text(line)
    assert [text.build_excerpt([statement]).text for statement in text.split_statements()] == expected


def test_removing_clause_preserves_other_clauses_verbatim():
    text = parse_annotated_text("fact: I live in Berlin, | fact: I work at Norvik | fact: and I drive a Volvo.")
    assert text.remove_excerpt("I work at Norvik").text == "I live in Berlin … I drive a Volvo."
    assert text.remove_excerpt("Norvik") is None
    assert text.remove_excerpt(text.text).text == ""


def test_pronoun_is_resolved_until_referent_is_removed():
    text = parse_annotated_text("fact: [who Ana] is a vet. | fact: [ref She=Ana] lives in Leeds.")
    assert (text.resolve_references(), text.get_references()) == ("Ana is a vet. Ana lives in Leeds.", [("She", "Ana")])
    assert collect_referents(remove_referents(text.parsed_clauses, ["Ana"])) == []


CLAUSES = [
    "fact: I live in Oslo,",
    "fact: and [who Wei] keeps [item bees] and [item hens].",
    "fact^Dana: and plays chess",
    "fact: [ref she=Dana] is [amount 42];",
    "fact: [who Tom], [who Bo] and [who Al] row",
]


@given(st.lists(st.sampled_from(CLAUSES), unique=True), st.data())
def test_excerpt_is_verbatim_and_spans_stay_valid(clauses, data):
    text = parse_annotated_text(" | ".join(["fact: [who Dana] sings.", *clauses]))
    selected_statements = data.draw(st.lists(st.sampled_from(text.split_statements()), min_size=1, unique=True))
    excerpt = text.build_excerpt(selected_statements)
    assert all(piece in text.text for piece in excerpt.text.split(" … "))
    assert set(selected_statements) <= set(text.find_excerpt_statements(excerpt.text))
    source_entities = {
        (entity_span.kind, text.get_span_text(entity_span))
        for clause in text.parsed_clauses
        for entity_span in clause.entities
    }
    for clause in excerpt.parsed_clauses:
        assert 0 <= clause.start < clause.end <= len(excerpt.text)
        assert {
            (entity_span.kind, excerpt.get_span_text(entity_span)) for entity_span in clause.entities
        } <= source_entities


@pytest.mark.parametrize(
    ("original_text", "value", "expected_text"),
    [
        ("my plumber is Mick, 07700 900123", "07700 900132", "my plumber is Mick, … 07700 900132"),
        ("choir is Monday at 7pm", "on Tuesday", "choir is … Tuesday … at 7pm"),
        ("choir is Monday at 7pm", "8pm", "choir is Monday at … 8pm"),
        ("I take 20 mg of sertraline at 8.", "5", None),
        ("my rent is 900", "5pm", None),
    ],
)
def test_correction_replaces_only_value_with_same_format(original_text, value, expected_text):
    assert apply_correction(original_text, value, lambda _, candidates: [0] * len(candidates)) == expected_text
