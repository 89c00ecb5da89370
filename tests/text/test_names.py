import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.text.names import contains_name, extract_names, extract_non_initial_names


def test_names_are_capitalized_sequences_without_titles_or_weekdays():
    assert extract_names("On Monday, I saw Dr Ana de Souza at Norvik's office.") == ["ana de souza", "norvik"]
    assert extract_non_initial_names("Bought a kettle from Oskar") == {"oskar"}


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("It is Oskar's bike", "oskar"),
        ("saw oskar today", "Oskar"),
        ("Juergen called", "Jürgen"),
        ("Ask Zoe", "Zoë"),
        ("Signed by Moss, Dana", "Dana Moss"),
        ("Звонил Иван Петров", "Ivan Petrov"),
        ("我的猫叫豆豆", "豆豆"),
    ],
)
def test_name_matches_across_case_order_and_script(text, name):
    assert contains_name(text, name)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Anna called", "Ann"),
        ("Joanna called", "Anna"),
        ("We had a frank talk", "Frank"),
        ("Звонила Петрова", "Petrov"),
        ("Dana Ross called", "Dana Moss"),
        ("Well - maybe", "🐈"),
    ],
)
def test_similar_name_does_not_match(text, name):
    assert not contains_name(text, name)


@given(st.from_regex(r"[A-Z][a-z]{4,9}", fullmatch=True))
def test_longer_name_does_not_match(name):
    assert contains_name(f"I met {name}.", name)
    assert not contains_name(f"I met {name}son.", name)
