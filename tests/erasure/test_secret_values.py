import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm import masked
from edge_arm.erasure.tombstones import line_hashes
from edge_arm.nlu.secret_values import SecretValue, extract_secret_values, redact_spans
from edge_arm.storage.queries import memories

CARD_NUMBERS = st.text("0123456789", min_size=16, max_size=16).filter(lambda digits: len(set(digits)) > 3)
PASSWORDS = st.from_regex(r"[A-Z][b-df-h]{5,9}[1-9]{2}", fullmatch=True)
WORD_LISTS = st.lists(st.from_regex(r"[a-z]{2,8}", fullmatch=True), min_size=2, max_size=12)


def group_digits(digits, group_size, separator):
    return separator.join(digits[start : start + group_size] for start in range(0, len(digits), group_size))


@given(CARD_NUMBERS, st.sampled_from([2, 4, 8, 16]), st.sampled_from([" ", "-", ".", " - "]))
def test_card_number_is_redacted_in_any_spacing(digits, group_size, separator):
    [value] = extract_secret_values([], [f"My card number is {group_digits(digits, 4, ' ')}."])
    text = f"Pay with {group_digits(digits, group_size, separator)} next time."
    assert redact_spans(text, value.find_spans(text)) == "Pay with … next time."


@given(PASSWORDS, st.sampled_from(["ana:{}@nas.local", "backup_{}.zip", "try{}again"]), st.booleans())
def test_password_is_redacted_inside_longer_token_in_any_case(password, template, is_uppercase):
    [value] = extract_secret_values([], [f"The router password is {password}."])
    text = template.format(password.upper() if is_uppercase else password)
    assert redact_spans(text, value.find_spans(text)) == template.format("…")


@given(st.integers(1000, 9999), st.integers(1, 99))
def test_pin_does_not_match_inside_longer_number(pin, suffix):
    [value] = extract_secret_values([], [f"My PIN is {pin}."])
    assert value.find_spans(f"The invoice is {pin}{suffix}.") == []
    assert value.find_spans(f"I typed {pin} twice.")


@given(WORD_LISTS, st.sampled_from(["- {}", "**{}**", "1. {}", "> {}", "- [x] {}"]), st.sampled_from([" ", "\n", "  "]))
def test_line_hash_ignores_markup_and_wrapping(words, template, whitespace):
    plain_runs, markup_runs = (
        line_hashes.WordSequence([text]).build_range_hasher()
        for text in (" ".join(words), template.format(whitespace.join(words)))
    )
    assert markup_runs.hash_content(0, len(words)) == plain_runs.hash_content(0, len(words)) != 0


@given(WORD_LISTS)
def test_shape_hash_is_independent_of_letters(words):
    original_runs, placeholder_runs = (
        line_hashes.WordSequence([" ".join(tokens)]).build_range_hasher()
        for tokens in (words, ["x" * len(word) for word in words])
    )
    assert original_runs.hash_shape(0, len(words)) == placeholder_runs.hash_shape(0, len(words)) != 0


@given(WORD_LISTS, st.data())
def test_word_removal_keeps_remaining_words(words, data):
    removed_indices = data.draw(st.sets(st.integers(0, len(words) - 1)))
    remainder = line_hashes.remove_words(" ".join(words) + ".", removed_indices)
    assert [remainder[start:end] for start, end in line_hashes.find_word_spans(remainder)] == [
        word for n, word in enumerate(words) if n not in removed_indices
    ]


@pytest.mark.parametrize(
    ("text", "is_visible"),
    [
        ("My account number is 0123456789.", False),
        ("My phone number is 0123456789.", True),
        ("The unlock code for my phone is 0123456789.", False),
        ("0123456789 is my bank account number.", False),
        ("She has our spare key, and her phone is 0123456789.", True),
    ],
)
def test_phone_like_number_is_unmasked_only_if_phone_number(bank, text, is_visible):
    assert ("0123456789" in masked(bank.remember(text)[0])) == is_visible


def test_conversation_title_is_not_truncated_inside_secret(bank):
    bank.observe(
        "Just so that you have it for later on, the password to our garden shed is Tr0ub4dor3xyz", conversation="a"
    )
    assert "Tr0" not in masked(bank.conversations()[0])


def test_prefilter_for_cyrillic_name_excludes_other_cyrillic_words(bank):
    bank.remember("Мама работает в больнице на окраине города")
    bank.remember("Марина придёт завтра")
    assert [
        row.text
        for row in memories.select_by_text_pattern(bank.services.store, SecretValue("Марина", "name").prefilter_pattern)
    ] == ["Марина придёт завтра"]
