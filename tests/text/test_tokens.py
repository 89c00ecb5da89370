import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.text.tokens import canonicalize_text, compute_signature, extract_terms, get_term_prefixes, normalize_text


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Zoë lives in Łódź", "zoe lodz"),
        ("Мою кошку зовут Буся", "буся"),
        ("我的猫叫豆豆", "豆豆"),
        ("Mum’s allergies", "mother allergic"),
        ("I bought bikes", "buying a bike"),
    ],
)
def test_query_terms_are_subset_of_matching_text_terms(text, query):
    assert set() < set(extract_terms(query)) <= set(extract_terms(text))


@pytest.mark.parametrize(
    ("first_text", "second_text"),
    [
        ("I'm vegetarian", "I am a vegetarian!"),
        ("I live in Ghent.", "btw i still live in ghent"),
        ("Zoë is 7", "Zoe is 7"),
        ("Take 10mcg at 7am", "take 10 mcg at 7 am"),
    ],
)
def test_duplicates_share_canonical_text(first_text, second_text):
    assert canonicalize_text(first_text) == canonicalize_text(second_text)
    assert compute_signature(extract_terms(first_text)) == compute_signature(extract_terms(second_text))


@given(
    st.sampled_from(["so", "Well,", "oh", "Yes,", "and", "BTW", "fyi", "by the way", "as you know", "like I said"]),
    st.lists(st.sampled_from(["Zoë's", "cat", "4B", "walked", "豆豆", "1.5", "the", "actually", "still"]), min_size=1),
)
def test_filler_words_do_not_change_canonical_text_or_term_signature(filler, tokens):
    base_text, padded_text = "Ana " + " ".join(tokens), f"{filler} ANA really {' '.join(tokens)}!"
    assert (canonicalize_text(base_text), compute_signature(extract_terms(base_text))) == (
        canonicalize_text(padded_text),
        compute_signature(extract_terms(padded_text)),
    )


@pytest.mark.parametrize(
    ("first_text", "second_text"),
    [
        ("Service is 3 May", "Service is 8 May"),
        ("I eat fish", "I don't eat fish"),
        ("My blood group is A+", "My blood group is A-"),
        ("The dose is 1.5", "The dose is 15"),
        ("The freezer is at -18", "The freezer is at 18"),
        ("I write C", "I write C++"),
        ("Ana owes Tom", "Tom owes Ana"),
        ("It cost £40", "It cost €40"),
        ("Keep it < 5", "Keep it > 5"),
        ("I like 🐈", "I like 🐕"),
        ("👍", "👎"),
    ],
)
def test_different_statements_have_different_canonical_text(first_text, second_text):
    assert canonicalize_text(first_text) != canonicalize_text(second_text)


@given(st.text())
def test_normalization_preserves_terms(text):
    assert extract_terms(normalize_text(text)) == extract_terms(text)


@pytest.mark.parametrize(
    "word", ["allergies", "happy", "went", "mum", "dying", "hoping", "cry", "tried", "skies", "ability"]
)
def test_word_starts_with_spelling_of_its_term(word):
    assert word.startswith(tuple(get_term_prefixes(*extract_terms(word))))
