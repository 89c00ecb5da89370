import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_arm.nlu import rules


def get_current_lines(answer):
    return "\n".join(line for line in answer.reply.splitlines() if not line.startswith("Earlier"))


def test_answer_quotes_the_whole_sentence_with_its_date(chat, clock):
    sentence = "The garage said the tyres are fine but the brakes must be changed before the trip."
    chat(sentence)
    assert f"“{sentence}” ({clock.now:%-d %B %Y})" in chat("What did the garage say about the tyres?").reply


def test_short_answer_is_never_another_persons_value(chat):
    chat("rafa is 131 cm tall and ines is 118")
    answer = chat("how tall is ines")
    assert "ines is 118" in answer.reply
    assert "131" not in (answer.value or "")


def test_newest_statement_leads_when_no_supersession_was_recorded(chat, bank, clock):
    bank.remember("My desk is on the third floor.")
    clock.advance(days=9)
    bank.remember("My desk is on the fifth floor.")
    answer = chat("Which floor is my desk on?")
    assert len(list(bank.browse(status="active"))) == 2
    assert "fifth" in get_current_lines(answer) and "third" not in get_current_lines(answer)
    assert "\nEarlier: “My desk is on the third floor.”" in answer.reply


def test_replaced_clause_is_marked_within_its_sentence(chat, bank):
    chat("I live in Ghent and I work at Norvik.")
    bank.supersede("where I live", "I live in Turku.")
    reply = chat("Where do I work?").reply
    assert "“[since replaced] and I work at Norvik.”" in reply


def test_released_clause_stays_out_of_the_evidence(chat, bank):
    chat("I live in Ghent and I work at Norvik.")
    bank.release("where I live")
    reply = chat("Where do I work?").reply
    assert "Norvik" in reply and "Ghent" not in reply


def test_secret_in_the_same_sentence_is_masked(chat):
    chat("My gym is Ironworks and my locker code is 58213.")
    reply = chat("Which gym do I go to?").reply
    assert "Ironworks" in reply and "58213" not in reply


def test_purged_value_does_not_return_through_the_evidence(chat, bank):
    chat("My gym is Ironworks and my locker code is 58213.")
    chat("Which gym do I go to?")
    assert bank.purge("my locker code").verified
    assert "58213" not in chat("Which gym do I go to?").reply


def test_numbered_log_entries_do_not_retire_each_other(chat, bank):
    for number, yield_grams in ((7, 410), (8, 385), (9, 402)):
        assert "replace" not in chat(f"batch {number}: 72% hydration, loaf weight {yield_grams} g").reply
    assert not list(bank.browse(status="superseded"))


def test_comparison_shows_each_part_without_a_result(chat):
    chat("The oak table costs £640.")
    chat("The pine table costs £410.")
    answer = chat("Which is cheaper, the oak table or the pine table?")
    assert (answer.basis, answer.value) == ("not_told", None)
    assert "£640" in answer.reply and "£410" in answer.reply


def test_period_question_lists_only_that_period(chat, clock):
    chat("Repotted the ferns today.")
    clock.advance(days=3)
    chat("Painted the fence today.")
    clock.advance(days=1)
    answer = chat("What did I do yesterday?")
    assert "Painted the fence" in answer.reply and "ferns" not in answer.reply


def test_quoted_speech_does_not_retire_the_users_fact(chat, bank):
    chat("I live in Ghent.")
    chat("text from Odile: I moved to Turku")
    assert not list(bank.browse(status="superseded"))
    assert "Turku" not in chat("Where do I live?").reply


def test_command_is_given_back_verbatim(chat):
    command = "rsync -av  --delete ~/photos nas:/backup"
    chat(f"to back up the photos run `{command}`")
    answer = chat("whats my command to back up the photos")
    assert command in answer.reply and answer.value is None


@pytest.mark.parametrize(
    ("message", "expected"),
    [("help", "For example"), ("what can you do?", "For example"), ("hi", "Hello"), ("goodbye", "Goodbye")],
)
def test_help_and_greetings_get_their_own_reply(chat, bank, message, expected):
    assert expected in chat(message).reply
    assert not list(bank.browse())


@settings(max_examples=50, derandomize=True)
@given(st.integers(0, 999), st.integers(0, 999))
def test_log_entries_differ_exactly_when_their_numbers_do(old_number, new_number):
    old_text, new_text = (f"run {number}: loss was low" for number in (old_number, new_number))
    assert rules.are_different_log_entries(old_text, new_text) == (old_number != new_number)


@settings(max_examples=50, derandomize=True)
@given(st.integers(1, 99), st.sampled_from([("days", 1), ("weeks", 7)]))
def test_course_length_is_parsed_in_days(count, unit):
    assert rules.parse_course_days(f"One tablet twice a day for {count} {unit[0]}.") == count * unit[1]
    assert rules.parse_course_days(f"I have lived here for {count} {unit[0]}.") is None
