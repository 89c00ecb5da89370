from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.text.sentences import MAX_SENTENCE_LENGTH, find_sentence_spans, split_sentences

INPUT_FRAGMENTS = "I|Dana|live|works|in|Oslo|and|but|,|;|.|?|…|\n|Dr.|she|3.5|。|the|is"
text_strategy = st.text() | st.lists(st.sampled_from(INPUT_FRAGMENTS.split("|")), max_size=30).map(" ".join)


@pytest.mark.parametrize(
    "expected_sentences",
    [
        ["Had porridge today.", "I'm allergic to penicillin."],
        ["Dr. Okafor is on St. Anne's Rd. near the park.", "Is that far?"],
        ["It costs 3.50 at example.org, e.g. on Mondays!", "ok"],
        ['She said "go."', "We went."],
        ["J. K. Moss wrote it.", "I take vitamin D.", "My knee hurts."],
        ["我的猫叫豆豆。", "它三岁。"],
        ["She is 7.", "Her brother is 4."],
    ],
)
def test_text_is_split_at_sentence_boundaries(expected_sentences):
    assert split_sentences(" ".join(expected_sentences)) == expected_sentences


def test_list_is_split_by_line_but_wrapped_prose_is_not():
    prose = "This line of prose was wrapped by an editor somewhere near the\nseventieth column."
    assert split_sentences(f"1. milk\n2. eggs\n{prose}") == ["1. milk", "2. eggs", prose]


@pytest.mark.parametrize("repeated_text", ["word ", "x", ".", " ", "a, "])
def test_unterminated_text_is_split_into_bounded_spans(repeated_text):
    text = "a" + repeated_text * 5000
    assert max(end - start for start, end in find_sentence_spans(text)) <= MAX_SENTENCE_LENGTH


@given(text_strategy)
def test_sentences_are_ordered_and_drop_only_whitespace(text):
    assert "".join("".join(split_sentences(text)).split()) == "".join(text.split())
    assert all(previous_span[1] <= next_span[0] for previous_span, next_span in pairwise(find_sentence_spans(text)))
