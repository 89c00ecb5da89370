import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm import models
from edge_arm.nlu.context import ParserContext
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.nlu.parser import parse_message
from edge_arm_models.catalog import load_catalog
from training import markup


@pytest.mark.parametrize(
    ("message", "expected_intents"),
    [
        ("im vegetarian and allergic to nuts", ["fact", "fact"]),
        ("whats the gate code", ["ask"]),
        ("please wipe my bank pin from your memory", ["forget"]),
        ("this is Priya typing", ["speaker"]),
        ("always answer in metric", ["instruct"]),
        ("who painted the night watch", ["general"]),
    ],
)
def test_parser_assigns_intent_to_each_clause(message, expected_intents):
    assert [clause.intent for clause in parse_message(message).clauses] == expected_intents


def test_pronoun_resolves_only_within_its_thread():
    context = ParserContext()
    context.parse_message("Marta is a welder.", "one")
    referents = [
        context.parse_message("She keeps bees.", thread).clauses[0].entities[0].referent
        for thread in ("one", "two", None)
    ]
    assert referents == ["Marta", "", ""]


@given(st.text() | st.text("aI .,?'\n", min_size=300, max_size=900))
def test_clauses_cover_text_in_order_and_contain_their_spans(text):
    clauses = parse_message(text, [parse_message(text)]).clauses
    assert "".join("".join(text[clause.start : clause.end] for clause in clauses).split()) == "".join(text.split())
    assert all(
        clause.start <= entity_span.start < entity_span.end <= clause.end
        for clause in clauses
        for entity_span in clause.entities
    )


def test_cross_encoder_accepts_any_length_and_returns_answer_span():
    cross_encoder, text = CrossEncoder(), "The stopcock is behind the dryer."
    assert "dryer" in text[slice(*cross_encoder.score_answer("Where is the stopcock?", text).answer_span)]
    assert cross_encoder.score_answer("1234567 " * 999, "9876543 " * 999).answer_span[1] <= 8 * 999
    assert cross_encoder.score_answer("Where?", "").answer_span == (0, 0)


def test_corrupt_model_build_is_rebuilt(monkeypatch, tmp_path):
    embedder_path, directory = load_catalog()["minilm"].path, tmp_path / "models"
    monkeypatch.setattr("edge_arm_models.encoder.get_models_directory", lambda: directory)
    directory.mkdir()
    for _ in range(2):
        monkeypatch.setattr(models, "_encoder_cache", {})
        assert parse_message("I keep bees.").clauses[0].intent == "fact"
        (built_path,) = directory.glob("tuned/*")
        assert abs(built_path.stat().st_size - embedder_path.stat().st_size) < 10_000
        built_path.write_bytes(b"torn")


def test_every_training_row_is_well_formed():
    assert len(markup.parse_files(markup.TRAINING_DIRECTORY.glob("messages/*.txt"))) > 5000


@given(st.from_regex(r"GB[0-9]{2} [A-Z]{4}( [0-9]{4}){3} [0-9]{2}", fullmatch=True))
def test_iban_is_not_split_across_clauses(code):
    assert len(parse_message(f"My IBAN is {code}.").clauses) == 1
