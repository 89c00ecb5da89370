from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.temporal.periods import parse_period

INPUT_FRAGMENTS = "in last next was 0 29 31 999 a may feb friday years weeks ago 2024 2024-13-45 of"
TUESDAY = date(2024, 3, 12)
date_strategy = st.dates(date(1971, 1, 1), date(2098, 1, 1))


@pytest.mark.parametrize(
    ("text", "expected_start", "expected_end"),
    [
        ("Dentist was yesterday", "2024-03-11", None),
        ("We fly the day after tomorrow", "2024-03-14", None),
        ("What did I say last Tuesday?", "2024-03-05", None),
        ("See you next Tuesday", "2024-03-19", None),
        ("party next sat", "2024-03-16", None),
        ("it broke last sun", "2024-03-10", None),
        ("The exam is on Friday", "2024-03-15", None),
        ("The exam was on Friday", "2024-03-08", None),
        ("I have a dentist appointment booked for Friday", "2024-03-15", None),
        ("I need to buy seed on Friday", "2024-03-15", None),
        ("I'm getting married on 3 May", "2024-05-03", None),
        ("I was told the results will come on Friday", "2024-03-15", None),
        ("The wedding is planned for 3 May", "2024-05-03", None),
        ("Boiler service is 3 May", "2024-05-03", None),
        ("Boiler service was May 3rd", "2023-05-03", None),
        ("The party is on the 5th of January", "2025-01-05", None),
        ("Born on 1 June 1987", "1987-06-01", None),
        ("Due 2024-04-02", "2024-04-02", None),
        ("Her birthday is 29 February", "2024-02-29", None),
        ("I fell three days ago", "2024-03-09", None),
        ("It starts in two weeks", "2024-03-25", "2024-03-31"),
        ("What happened last week?", "2024-03-04", "2024-03-10"),
        ("Plans this weekend", "2024-03-16", "2024-03-17"),
        ("Spending last month", "2024-02-01", "2024-02-29"),
        ("spending in the past month", "2024-02-12", "2024-03-12"),
        ("over the last week", "2024-03-05", "2024-03-12"),
        ("I've got the dentist on Friday", "2024-03-15", None),
        ("I bought tickets for Friday", "2024-03-15", None),
        ("I ate pizza on Monday", "2024-03-11", None),
        ("I saw him Monday last week", "2024-03-04", None),
        ("what did I spend in March last year", "2023-03-01", "2023-03-31"),
        ("today's total", "2024-03-12", None),
        ("in the past 3 days", "2024-03-09", "2024-03-12"),
        ("We went in December", "2023-12-01", "2023-12-31"),
        ("We go in January", "2025-01-01", "2025-01-31"),
        ("It expires in March 2031", "2031-03-01", "2031-03-31"),
        ("I graduated in 2009", "2009-01-01", "2009-12-31"),
    ],
)
def test_phrase_resolves_relative_to_reference_date(text, expected_start, expected_end):
    period = parse_period(text, TUESDAY)
    assert (str(period.first_day), str(period.last_day)) == (expected_start, expected_end or expected_start)


@pytest.mark.parametrize(
    "text",
    [
        "I may go",
        "We march on",
        "We sat in this sun",
        "It is on sat nav",
        "I swim every Monday",
        "Due 31 February",
        "Room 2019",
        "This may hurt",
        "Those 2 may fit",
    ],
)
def test_non_date_text_returns_none(text):
    assert parse_period(text, TUESDAY) is None


def test_leap_day_resolves_from_common_year():
    assert parse_period("The party is on 29 February", date(2027, 12, 1)).first_day == date(2028, 2, 29)


@given(date_strategy, date_strategy, st.sampled_from(["%Y-%m-%d", "%-d %B %Y", "%b %-d, %Y"]))
def test_full_date_is_independent_of_reference_date(day, today, date_format):
    assert parse_period(f"It is on {day:{date_format}}.", today)[:2] == (day, day)


@given(date_strategy, st.integers(1, 7))
def test_last_and_next_weekday_are_within_week_and_exclude_today(today, offset_days):
    for word, day in {"last": today - timedelta(offset_days), "next": today + timedelta(offset_days)}.items():
        assert parse_period(f"{word} {day:%A}", today).first_day == day


@given(st.lists(st.sampled_from(INPUT_FRAGMENTS.split())), st.dates())
def test_arbitrary_input_returns_ordered_period_or_none(words, today):
    period = parse_period(" ".join(words), today)
    assert period is None or period.first_day <= period.last_day
