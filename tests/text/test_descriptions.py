import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.text.descriptions import parse_description


@pytest.mark.parametrize(
    ("text", "names", "words"),
    [
        ("everything about Dana Moss", ("Dana Moss",), []),
        ("all my notes on Dr Okafor", ("Okafor",), []),
        ("Dana's phone number", ("Dana",), ["phone", "number"]),
        ("everything about Dana's job", ("Dana",), ["job"]),
        ("my PIN", (), ["pin"]),
    ],
)
def test_description_yields_names_and_terms(text, names, words):
    description = parse_description(text)
    assert (description.names, description.get_topic_words(list(names))) == (names, words)


def test_old_means_former_except_in_age():
    assert parse_description("my old address").refers_to_former
    assert not parse_description("that Ines is 7 years old").refers_to_former


def test_exclusion_is_parsed_separately():
    description = parse_description("everything about Dana except her birthday")
    assert (description.text, description.excluded_text) == ("everything about Dana", "her birthday")


@given(st.text() | st.text("Aab1 '(@.*[\\"))
def test_arbitrary_text_is_parsed(text):
    description = parse_description(text)
    assert description.text in text
    assert all(description.get_topic_words(list(description.names)))
