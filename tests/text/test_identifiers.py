import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.text.identifiers import compile_prefilter_pattern, extract_identifier_forms, extract_identifiers
from edge_arm.text.tokens import normalize_text


def contains_identifier(target, text):
    """Return whether `text` contains an identifier of `target`, matching as a purge does: by
    prefilter, then by form.
    """
    return any(
        compile_prefilter_pattern(identifier).search(normalize_text(text))
        and identifier.forms & extract_identifier_forms(text)
        for identifier in extract_identifiers(target)
    )


@pytest.mark.parametrize(
    ("first_text", "second_text"),
    [
        ("ana@example.org", "ANA@Example.org"),
        ("ana@example.org", "ana+shop@example.org"),
        ("ana@example.org", "ana [at] example [dot] org"),
        ("anab@gmail.com", "ana.b@gmail.com"),
        ("+44 7700 900123", "07700 900123"),
        ("(650) 555-0177", "+1 650.555.0177"),
        ("4111 1111 1111 1234", "4111-1111-1111-1234"),
        ("KT19 ZXW", "kt19zxw"),
        ("192.0.2.7", "192.000.002.007"),
        ("https://www.example.org/a/", "example.org/a"),
        ("1987-06-21", "21 June 1987"),
        ("48213", "４８２１３"),
        ("48213", "٤٨٢١٣"),
    ],
)
def test_alternative_formats_match_same_identifier(first_text, second_text):
    assert contains_identifier(first_text, f"It is {second_text}, I think.")
    assert contains_identifier(second_text, f"It is {first_text}, I think.")


@pytest.mark.parametrize(
    ("first_text", "second_text"),
    [
        ("ana@example.org", "ana.b@example.org"),
        ("ana@example.org", "diana@example.org"),
        ("ana@example.org", "ana@example.org.uk"),
        ("192.0.2.7", "192.0.2.70"),
        ("4821", "48213"),
        ("INV-204", "INV-2041"),
        ("1.5", "15"),
        ("1987-06-21", "1987-06-12"),
    ],
)
def test_similar_identifier_does_not_match(first_text, second_text):
    assert not contains_identifier(first_text, f"It is {second_text}, I think.")
    assert not contains_identifier(second_text, f"It is {first_text}, I think.")


@pytest.mark.parametrize("text", ["in 2019", "aged 42", "take 500mg", "at 10am", "the 21st"])
def test_common_value_is_not_distinctive(text):
    assert [identifier.is_distinctive for identifier in extract_identifiers(text)] == [False]


@given(st.lists(st.integers(100, 9999).map(str), min_size=2, max_size=4))
def test_match_ignores_grouping_but_requires_all_digits(groups):
    digits = "".join(groups)
    for separator in " -":
        assert contains_identifier(digits, f"It is {separator.join(groups)}.")
        assert not contains_identifier(
            digits[:-1] + str((int(digits[-1]) + 1) % 10), f"It is {separator.join(groups)}."
        )


@given(st.text() | st.text('aB019@.+-/:_ "()é٤²'))
def test_extracted_identifier_forms_occur_in_text(text):
    for identifier in extract_identifiers(text):
        assert identifier.forms and identifier.forms <= extract_identifier_forms(text)
        assert compile_prefilter_pattern(identifier).groups == 0
