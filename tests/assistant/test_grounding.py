import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.assistant.generation.grounding import GroundingChecker, find_unsourced_values
from edge_arm.nlu.cross_encoder import CrossEncoder


@pytest.mark.parametrize(
    ("sentence", "source", "expected_values"),
    [
        ("Your Ines is seven.", "Ines is 7", ()),
        ("Your bill is on September 3rd.", "due 3 Sept", ()),
        ("Your rent is 1,200.", "rent is 1200", ()),
        ("Your code is 4417.", "my code is 4471", ("4417",)),
        ("You live in Lisbon.", "I live in Porto", ("Lisbon",)),
        ("Your party is on Friday.", "the party is on Monday", ("Friday",)),
    ],
)
def test_values_match_across_formats(sentence, source, expected_values):
    assert find_unsourced_values(sentence, [source], "") == expected_values


def test_question_grounds_names_but_not_numbers():
    assert find_unsourced_values("Yes, your Monzo PIN is 1234.", [], "Is my Monzo PIN 1234?") == ("1234",)


@given(st.integers(1, 10**9), st.integers(1, 10**9))
def test_number_is_ungrounded_unless_equal_to_source(source_number, reply_number):
    values = find_unsourced_values(f"Your number is {reply_number}.", [f"My number is {source_number}."], "")
    assert values == (() if source_number == reply_number else (str(reply_number),))


@given(st.text())
def test_sentence_is_grounded_by_itself(sentence):
    assert find_unsourced_values(sentence, [sentence], "") == ()


@pytest.mark.parametrize(
    ("sentence", "expected_terms"),
    [
        ("Lima has 10 million people.", ()),
        ("Bake it for 20 minutes.", ()),
        ("You live in Cusco.", ("Cusco",)),
        ("You are taking lisinopril.", ("taking", "lisinopril")),
        ("You are allergic to wasps.", ()),
        ("You are not allergic to wasps.", ("allergic", "wasps")),
        ("Your sister is allergic to wasps.", ("sister",)),
        ("Since you are allergic to wasps, try to keep the windows shut.", ()),
    ],
)
def test_only_claims_about_user_require_source(sentence, expected_terms):
    assert (
        GroundingChecker(
            CrossEncoder(deltas="checker"), "", ["I'm allergic to wasps", "my sister sings"]
        ).find_unsupported_values(sentence)
        == expected_terms
    )


def test_ungrounded_user_value_is_detected_without_cross_encoder(monkeypatch):
    monkeypatch.setattr(CrossEncoder, "is_ready", lambda _: False)
    checker = GroundingChecker(CrossEncoder(deltas="checker"), "", [])
    assert (
        checker.find_unsupported_values("Your pin is 1234."),
        checker.find_unsupported_values("Lima is in Peru."),
    ) == (("1234",), ())


def test_questions_and_third_party_facts_do_not_ground_claims():
    assert GroundingChecker(CrossEncoder(deltas="checker"), "Could I be pregnant?", []).find_unsupported_values(
        "You are pregnant."
    )
    assert GroundingChecker(CrossEncoder(deltas="checker"), "", ["Mum is allergic to latex"]).find_unsupported_values(
        "You are allergic to latex."
    )
