from datetime import datetime, timedelta
from decimal import Decimal

import pytest
from dateutil import rrule
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.temporal.parser import parse_time
from edge_arm.temporal.time_expression import InvalidTimeError, TimeExpression
from edge_arm.text.amounts import Amount, parse_amounts, replace_number_words

MONDAY = datetime(2026, 11, 2, 19, 10)


def format_occurrences(text, count=1, reference_time=MONDAY, **options):
    time_expression = parse_time(text, reference_time, **options).resolve_date(reference_time, soonest=True)
    starts = list(time_expression.iter_starts(reference_time.replace(hour=0), reference_time + timedelta(1500)))[:count]
    return [f"{start:%Y-%m-%d %H:%M}".removeprefix("2026-").removesuffix(" 00:00") for start in starts]


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("in 20 minutes", "11-02 19:30"),
        ("in 1.25 hours", "11-02 20:25"),
        ("in half an hour", "11-02 19:40"),
        ("at 9:45", "11-02 21:45"),
        ("at 6:40am", "11-03 06:40"),
        ("on Thursday at 10.30", "11-05 10:30"),
        ("thurs 3pm", "11-05 15:00"),
        ("Friday at one", "11-06 13:00"),
        ("2moro at noon", "11-03 12:00"),
        ("tomorrow afternoon", "11-03 15:00"),
        ("Thursday evening at 7.30", "11-05 19:30"),
        ("the day after tomorrow at quarter past three", "11-04 15:15"),
        ("a week tomorrow at 11", "11-10 11:00"),
        ("a week on Friday", "11-13"),
        ("Tuesday next week", "11-10"),
        ("on the 18th", "11-18"),
        ("the 1st at 3.40", "12-01 15:40"),
        ("5th jan at 8am", "2027-01-05 08:00"),
        ("March 3 at 4", "2027-03-03 16:00"),
        ("25/12", "12-25"),
        ("in 2 weeks", "11-16"),
        ("in a fortnight", "11-16"),
        ("in a couple of weeks", "11-16"),
        ("in a few months", "2027-02-02"),
        ("a fortnight on friday", "11-20"),
        ("two weeks on friday", "11-20"),
        ("two weeks tomorrow", "11-17"),
        ("on the 15th of next month", "12-15"),
        ("30th to 2nd december", "11-30"),
        ("30th to 2nd january", "12-30"),
        ("tomorrow at six thirty", "11-03 18:30"),
        ("tomorrow at seven fifteen am", "11-03 07:15"),
        ("tomorrow at ten past three", "11-03 15:10"),
        ("tomorrow at 5 past 9am", "11-03 09:05"),
        ("at 6 15 december", "12-15 18:00"),
        ("tonight at 12", "11-03"),
        ("at 1 tonight", "11-03 01:00"),
        ("friday night at 2am", "11-07 02:00"),
        ("quiz night friday at 4:30", "11-06 16:30"),
        ("tomorrow at ten to five", "11-03 16:50"),
        ("tomorrow at twenty-five to six", "11-03 17:35"),
        ("tomorrow at quarter after 3", "11-03 15:15"),
        ("tomorrow at 5 past midnight", "11-03 00:05"),
        ("table for 2 at 8pm friday", "11-06 20:00"),
        ("friday for 2 hours at 3pm", "11-06 15:00"),
        ("april twenty-first", "2027-04-21"),
        ("the twenty first of april", "2027-04-21"),
        ("on the third at 4", "11-03 16:00"),
        ("3 days from tomorrow", "11-06"),
        ("the day before 5 december", "12-04"),
        ("a week from today", "11-09"),
        ("1 december next year", "2027-12-01"),
        ("friday night at 11", "11-06 23:00"),
    ],
)
def test_informal_time_is_parsed(text, start):
    assert format_occurrences(text) == [start]


@pytest.mark.parametrize(
    ("text", "starts"),
    [
        ("every Tuesday and Friday at 6pm", ["11-03 18:00", "11-06 18:00", "11-10 18:00"]),
        ("on Wednesdays", ["11-04", "11-11", "11-18"]),
        ("every other Thursday", ["11-05", "11-19", "12-03"]),
        ("every morning", ["11-02 09:00", "11-03 09:00", "11-04 09:00"]),
        ("every second thursday", ["11-05", "11-19", "12-03"]),
        ("every 2nd day", ["11-02", "11-04"]),
        ("every second thursday of the month", ["11-12", "12-10"]),
        ("every last friday", ["11-27", "12-25"]),
        ("every 15th", ["11-15", "12-15"]),
        ("every day except wednesday at 9am", ["11-02 09:00", "11-03 09:00", "11-05 09:00"]),
        ("every weekday apart from tuesday and thursday", ["11-02", "11-04", "11-06", "11-09"]),
        ("every day but not weekends", ["11-02", "11-03", "11-04", "11-05", "11-06", "11-09"]),
        ("every day but wednesday", ["11-02", "11-03", "11-05"]),
        ("every friday except good friday", ["11-06", "11-13"]),
        ("every friday night at 1", ["11-07 01:00", "11-14 01:00"]),
        ("every 1st and 3rd monday", ["11-02", "11-16", "12-07"]),
        ("the first monday and third friday of every month", ["11-02", "11-20", "12-07"]),
        ("first monday of every other month", ["11-02", "2027-01-04"]),
        ("last friday of the month", ["11-27", "12-25"]),
        ("first of every month", ["12-01", "2027-01-01"]),
        ("every 4 hrs", ["11-02 23:10", "11-03 03:10"]),
        ("every half hour", ["11-02 19:40", "11-02 20:10"]),
        ("every couple of days", ["11-02", "11-04"]),
        ("every 3 days", ["11-02", "11-05", "11-08"]),
        ("the first Monday of every month", ["11-02", "12-07", "2027-01-04"]),
        ("the 30th of every month", ["11-30", "12-30", "2027-01-30", "2027-02-28", "2027-03-30"]),
    ],
)
def test_recurrence_is_parsed(text, starts):
    assert format_occurrences(text, len(starts)) == starts


@given(
    st.sampled_from([rrule.HOURLY, rrule.DAILY, rrule.WEEKLY]),
    st.integers(1, 5),
    st.sampled_from([{}, {"byweekday": (0, 3, 6)}, {"count": 40}, {"until": datetime(2027, 2, 1)}]),
    st.integers(-10, 200),
)
def test_recurrence_matches_rrule_in_any_window(frequency, interval, rule_options, days):
    rule = {"freq": frequency, "interval": interval, **rule_options}
    time_expression, window_start = (
        TimeExpression(MONDAY.date() + timedelta(2), MONDAY.time(), rule=tuple(rule.items())),
        MONDAY + timedelta(days),
    )
    expected_starts = rrule.rrule(dtstart=time_expression.start, **rule).between(
        window_start, window_start + timedelta(15), inc=True
    )
    assert list(time_expression.iter_starts(window_start, window_start + timedelta(15, 1))) == expected_starts


def test_leap_day_birthday_recurs_yearly():
    assert format_occurrences("29 February 2000", 2, yearly=True) == ["2027-02-28", "2028-02-29"]


@pytest.mark.parametrize(
    ("text", "end"),
    [
        ("from 9 to 13 November", "11-14 00:00"),
        ("12-16 feb", "02-17 00:00"),
        ("tomorrow 5 til 9", "11-03 21:00"),
        ("november 20-22", "11-23 00:00"),
        ("november 28 - december 3", "12-04 00:00"),
        ("from friday for two weeks", "11-20 00:00"),
        ("friday for 2 nights", "11-09 00:00"),
        ("friday five to seven pm", "11-06 19:00"),
        ("tonight 8-12", "11-03 00:00"),
        ("saturday night 10 till 2", "11-08 02:00"),
    ],
)
def test_range_end_is_parsed(text, end):
    time_expression = parse_time(text, MONDAY)
    assert f"{time_expression.compute_end(time_expression.start):%m-%d %H:%M}" == end


@pytest.mark.parametrize(
    "text",
    [
        "31 February",
        "on the 45th",
        "at 27:90",
        "13/13/2027",
        "every march",
        "good friday",
        "friday after next",
        "first monday in april",
    ],
)
def test_invalid_or_unsupported_time_raises(text):
    with pytest.raises(InvalidTimeError):
        parse_time(text, MONDAY)


INPUT_FRAGMENTS = (
    "every|at|on|the|in|0|1|5|29|31|99|9999|th|:|.|/|-|to|pm|am|feb|mon|day|week|month|hours|half|next|last| | | "
)
INPUT_FRAGMENTS += "|except|night|2nd|past"


@given(st.text() | st.lists(st.sampled_from(INPUT_FRAGMENTS.split("|")), max_size=12).map("".join))
def test_arbitrary_text_parses_or_raises_invalid_time_error(text):
    try:
        time_expression = parse_time(text, MONDAY)
    except InvalidTimeError:
        return
    if time_expression:
        starts = list(time_expression.resolve_date(MONDAY).iter_starts(MONDAY, MONDAY + timedelta(40)))
        assert starts == sorted(starts)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("£54.20", "£54.20"),
        ("60 quid", "£60.00"),
        ("a tenner", "£10.00"),
        ("€1.200", "€1200.00"),
        ("€45,50", "€45.50"),
        ("$1,250.5", "$1250.50"),
        ("£2k", "£2000.00"),
        ("£1.5m", "£1500000.00"),
        ("2 million dollars", "$2000000.00"),
        ("£5 grand", "£5000.00"),
        ("two hundred and fifty quid", "£250.00"),
        ("a hundred quid", "£100.00"),
        ("two thousand five hundred pounds", "£2500.00"),
        ("2 fivers", "£10.00"),
        ("500₹", "₹500.00"),
        ("1.5m", "1.5 m"),
        ("£12.50 M&S", "£12.50"),
        ("Rs 50k", "₹50000.00"),
        ("3 pounds 50", "£3.50"),
        ("five dollars and fifty cents", "$5.50"),
        ("50 pence", "£0.50"),
        ("10k steps", "10000 steps"),
        ("7.5k steps", "7500 steps"),
        ("1.5k quid", "£1500.00"),
        ("30 pounds for Weight Watchers", "£30.00"),
        ("my weight today is 180 pounds", "180 lb"),
        ("I weigh 180 pounds", "180 lb"),
        ("80p", "£0.80"),
        ("68.2kg", "68.2 kg"),
        ("5k", "5 km"),
        ("8,381 steps", "8381 steps"),
        ("twenty-five eggs", "25 eggs"),
        ("138/84", "138/84"),
    ],
)
def test_informal_amount_is_parsed(text, expected):
    assert [str(amount) for amount in parse_amounts(text)] == [expected]


@pytest.mark.parametrize(
    "text", ["20 quid 10 minutes ago", "20 pounds 12 March", "20 pounds and 30 dollars", "20.00 pounds 10 times"]
)
def test_number_modifying_next_word_is_not_parsed_as_pence(text):
    assert str(parse_amounts(text)[0]) == "£20.00"


def test_two_spelled_numbers_are_not_merged():
    assert replace_number_words("between two hundred and three hundred") == "between 200 and 300"
    assert replace_number_words("from one thousand and two thousand") == "from 1000 and 2000"


@given(st.integers(0, 10**10), st.sampled_from("£$€"), st.booleans())
def test_money_is_parsed_exactly_with_either_decimal_separator(pennies, currency_symbol, is_continental):
    formatted_amount = f"{Decimal(pennies) / 100:,.2f}"
    formatted_amount = formatted_amount.translate(str.maketrans(",.", ".,")) if is_continental else formatted_amount
    assert parse_amounts(f"paid {currency_symbol}{formatted_amount} for it") == [
        Amount(Decimal(pennies) / 100, currency_symbol)
    ]


@pytest.mark.parametrize(
    ("text", "starts"),
    [
        ("every day at 8pm until wednesday", ["11-02 20:00", "11-03 20:00", "11-04 20:00"]),
        ("every day until wednesday at 8pm", ["11-02 20:00", "11-03 20:00", "11-04 20:00"]),
        ("every friday until 15 November", ["11-06", "11-13"]),
        ("every day at 9pm for 2 days", ["11-02 21:00", "11-03 21:00"]),
        ("every morning for two days", ["11-02 09:00", "11-03 09:00", "11-04 09:00"]),
        ("every day 3-4 december", ["12-03", "12-04"]),
        ("every 30 minutes", ["11-02 19:40", "11-02 20:10", "11-02 20:40", "11-02 21:10"]),
        ("every 2 hours", ["11-02 21:10", "11-02 23:10", "11-03 01:10", "11-03 03:10"]),
        ("every day at 8am and 8pm", ["11-02 08:00", "11-02 20:00", "11-03 08:00", "11-03 20:00"]),
        ("every tuesday till thursday at 7am", ["11-03 07:00", "11-04 07:00", "11-05 07:00", "11-10 07:00"]),
        ("every tuesday and friday 6 until 7pm", ["11-03 18:00", "11-06 18:00", "11-10 18:00", "11-13 18:00"]),
    ],
)
def test_recurrence_supports_end_date_and_multiple_daily_times(text, starts):
    assert format_occurrences(text, 4) == starts


@pytest.mark.parametrize(
    "text",
    ["every minute", "every day at 8:15 and 20:30", "every other day except sunday", "every 2 hours except weekends"],
)
def test_unsupported_recurrence_raises(text):
    with pytest.raises(InvalidTimeError):
        parse_time(text, MONDAY)


def test_dot_is_thousands_separator_only_for_euros():
    assert parse_amounts("£1.459, €1.200") == [Amount(Decimal("1.459"), "£"), Amount(Decimal(1200), "€")]
