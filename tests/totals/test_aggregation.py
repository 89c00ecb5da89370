import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.maintenance import eviction
from edge_arm.storage.rows import MemoryRow
from edge_arm.text.calculator import calculate_answer


def test_total_counts_repeat_purchases_applies_corrections_and_cites_memories(chat):
    chat("I paid £2.35 for the ferry.", "I paid £2.35 for the ferry.", "I paid £9 for the ferry.", "sorry, it was £3")
    answer = chat("I paid £40 for a haircut.", "How much did I spend on the ferry today?")
    assert (answer.basis, answer.value, answer.reply) == ("computed", "7.70", "£7.70 in all.")
    assert len(answer.memories) == 3


def test_total_matches_category_and_separates_currencies(chat):
    chat("spent £40 on petrol", "spent €30 on diesel", "spent £5 on lunch", "my sister spent £99 on petrol")
    assert chat("how much have I spent on fuel this month?").reply == "£40.00 and €30.00 in all."


def test_total_includes_all_imported_amounts(bank, chat, tmp_path):
    rows = [
        {"text": f"I spent ${index}.50 on coffee.", "at": f"2025-02-{index % 28 + 1:02}T{index % 24:02}:00Z"}
        for index in range(90)
    ]
    (path := tmp_path / "chat.jsonl").write_text("\n".join(map(json.dumps, rows)))
    bank.ingest(path)
    assert chat("How much did I spend on coffee last month?").value == "4050.00"


def test_total_is_lower_bound_after_eviction_in_period(bank, chat):
    chat("spent £4 on coffee", "spent £3 on coffee")
    with bank.services.store.transaction() as batch:
        eviction.evict_victims(
            bank.services.store,
            bank.services.clock,
            batch,
            eviction.EvictionVictims(bank.services.store.get_rows(MemoryRow, [1])),
        )
        bank.services.store.commit(batch)
    assert chat("how much have I spent on coffee this month?").reply.startswith("At least £3.00")
    assert chat(31, "spent £2 on coffee", "how much have I spent on coffee this month?").reply == "£2.00 in all."


@pytest.mark.parametrize(
    ("question", "value"),
    [
        ("what's my average weight this month?", "82"),
        ("what's the lowest I have weighed?", "80"),
        ("what was my last weight reading?", "82"),
        ("how much weight have I lost?", "2"),
    ],
)
def test_measurements_are_aggregated(chat, question, value):
    assert (
        chat(
            "I weighed 84 kg today.", 2, "I weighed 80 kg today.", 2, "I weighed 82 kg today.", question
        ).value.split()[0]
        == value
    )


def test_budget_and_debt_balances_are_computed(chat):
    chat("my coffee budget is £30 a month", "spent £4.50 on coffee", "lent Hugo £50", 1, "Hugo paid me back £20")
    assert chat("how much of my coffee budget is left?").reply == "£25.50 left of £30.00."
    assert chat("how much does Hugo owe me?").reply == "Hugo owes you £30.00."


def test_previous_day_event_does_not_answer_for_today(chat):
    assert chat("gave mum her tablets", "has mum had her tablets today?").value == "yes"
    assert chat(1, "has mum had her tablets today?").reply.startswith("Nothing today")


@pytest.mark.parametrize(
    ("statement", "question", "value"),
    [
        ("I changed the sheets yesterday.", "how long since I changed the sheets?", "11 days"),
        ("I changed the sheets yesterday.", "when did I last change the sheets?", "2 March 2025"),
        ("We fly to Oslo on 20 March.", "how many days until we fly to Oslo?", "7 days"),
        ("Ines was born on 14 March 2017.", "how old is Ines?", "7"),
        ("Today is my first day at the bakery.", "what's the date today?", "13 March 2025"),
    ],
)
def test_dates_are_computed(chat, statement, question, value):
    answer = chat(statement, 10, question)
    assert (answer.basis, answer.value) == ("computed", value)


@pytest.mark.parametrize(
    ("question", "expected_value"),
    [
        ("what's 15% of 84?", "12.6"),
        ("what's 20+10% of 50?", "25"),
        ("£60 with 25% off", None),
        ("25% off 60", "45"),
        ("twelve times 1,000 minus 1", "11999"),
        ("convert 180c to fahrenheit", "356"),
        ("how many ml in a pint", "568.26"),
        ("convert 1,500 km to miles", "932.06"),
        ("1/2 kg to g", "500"),
        (".5 kg to g", "500"),
        ("5 feet 10 inches in cm", None),
        ("100+20%", "120"),
        ("minus 5 c to f", "23"),
        ("what is minus 5 plus 3", "-2"),
        ("6 divided by 1/2", "12"),
        ("£3 plus 50p", None),
        ("half a million divided by 4", None),
        ("a third of 90 plus 5", None),
        ("50 minus 10%", "45"),
        ("200 times 15%", "30"),
        ("100 divided by 15%", None),
        ("3 times 2 million", "6000000"),
        ("10 times 5k", "50000"),
        ("5 kg in metres", None),
        ("9**9**9**9", ""),
        ("1/0", ""),
        ("__import__('os')", None),
    ],
)
def test_arithmetic_and_conversions(question, expected_value):
    assert (calculate_answer(question) or [None])[0] == expected_value


@given(st.text("0123456789+-*/(). x%^", max_size=30))
def test_arbitrary_expression_returns_result_or_none(text):
    result = calculate_answer(text)
    assert result is None or result[0] in result[1]


@pytest.mark.parametrize(
    ("statement", "total"),
    [
        ("On 1 March I bought 2 tickets at £12 each", "24.00"),
        ("I paid £12 each for tickets for the 7pm show", "12.00"),
        ("I paid £12 each for tickets on 2 March", "12.00"),
        ("I paid £15 each for the tickets in row 12", "15.00"),
        ("I bought 2000 tickets at £0.05 each", "100.00"),
    ],
)
def test_unit_price_is_multiplied_by_quantity_not_by_time(chat, statement, total):
    assert chat(statement, "how much have I spent on tickets?").value == total


def test_later_correction_preserves_original_date(bank, chat):
    chat("I paid £40 for the plumber yesterday", 60, "what did I pay the plumber?", "actually it was £45")
    (active_memory,) = bank.browse("plumber", status="active")
    assert ("45" in active_memory.text, str(active_memory.about)) == (True, "2025-03-02")


def test_purging_correction_date_removes_corrected_value(bank, chat):
    chat("I paid £40 for the plumber", 2, "what did I pay the plumber?", "actually it was £45")
    assert bank.purge(bank.select(since=bank.now().replace(hour=0))).verified
    assert not list(bank.browse("45"))


@pytest.mark.parametrize(
    ("statement", "expected_value"), [("I spent 1.5k quid on a sofa", "1500.00"), ("lunch 12 quid 50", "12.50")]
)
def test_confirmed_amount_equals_aggregated_amount(chat, statement, expected_value):
    assert chat(statement).reply == f"Noted: £{expected_value}."
    assert chat("how much have I spent this month?").value == expected_value
