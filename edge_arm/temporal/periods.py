"""Parse the day or period that a text refers to, relative to the date of the text."""

import re
from calendar import isleap
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import NamedTuple

from dateutil.parser import parse, parserinfo
from dateutil.relativedelta import relativedelta, weekday

from edge_arm.text.calendar_names import MONTH_PATTERN, WEEKDAY_PATTERN
from edge_arm.text.tokens import compile_word_pattern, normalize_for_matching

_PARSER_INFO = parserinfo()
_DAY_PATTERN = r"(?:[0-2]?\d|3[01])(?:st|nd|rd|th)?"
_YEAR_PATTERN = r"(?:19|20)\d\d"
_COUNT_WORDS = {"a": 1, "an": 1, "a couple of": 2, "a few": 3} | {
    word: value
    for value, word in enumerate(["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"], 1)
}
_COUNT_PATTERN = rf"(\d{{1,3}}|{'|'.join(sorted(_COUNT_WORDS, key=len, reverse=True))})"
_DAY_OFFSETS = {
    "day before yesterday": -2,
    "day after tomorrow": 2,
    **dict.fromkeys(("yesterday", "last night", "yday"), -1),
    **dict.fromkeys(("tomorrow", "tmrw", "tmr", "2moro", "tomoz", "tommorow", "tomorow"), 1),
    **dict.fromkeys(("today", "2day", "tonight", "this arvo", "this morning", "this afternoon", "this evening"), 0),
}
_HOLIDAYS = {"christmas eve": (12, 24), "christmas day": (12, 25), "boxing day": (12, 26), "new years eve": (12, 31)}
_HOLIDAYS |= {"new years day": (1, 1), "halloween": (10, 31), "until christmas": (12, 25), "till christmas": (12, 25)}
_MODIFIER_OFFSETS = {"last": -1, "past": -1, "this past": -1, "this": 0, "next": 1}
_TENSE_PATTERN = compile_word_pattern(r"""
    will|shall|gonna|going to|(?:ive|weve|have|has|hes|shes) got|(?:is|are|am|im|be|get|getting) \w{3,}ed|
    (?P<past>was|were|did|had|went|got|said|told|saw|met|came|took|spent|paid|rang|ran|gave|bought|sold|born|since|ate|drove|flew|made|(?!booked|scheduled|moved)\w{3,}(?<!e)ed)
""")
_MODAL_MAY_PATTERN = re.compile(
    r"\b([Tt]his|\d+) may(?= [a-z])(?! (?:at|and|or|to|in|on|for|with|from|by|until|so|but|then|i|we|the|is|was)\b)"
)
_RELATIVE_YEAR_PATTERN = compile_word_pattern(f"({MONTH_PATTERN}(?: {_DAY_PATTERN})?),? (?:of )?(last|this|next) year")
_UPCOMING_DAYS = 60


class Period(NamedTuple):
    first_day: date
    last_day: date
    matched_text: str = ""
    """The normalized phrase that matched."""
    is_upcoming: bool = False
    """Whether the period extends from today into the future, so that a memory's creation date does not match it."""


def parse_period(text: str, today: date) -> Period | None:
    """Return the period in `text` relative to `today`, or None.

    A date without a year, or a bare weekday, resolves to the past if `text` is in the past tense, and otherwise to the
    future.
    """
    normalized_text = resolve_relative_years(normalize_for_matching(_MODAL_MAY_PATTERN.sub(r"\1 might", text)), today)
    for pattern, resolve in _RULES:
        if match := pattern.search(normalized_text):
            try:
                return resolve(match, today, _is_past_tense(normalized_text, match.end()))._replace(
                    matched_text=match[0]
                )
            except ValueError, OverflowError:  # 31 February, or a year out of range
                continue
    return None


def resolve_relative_years(normalized_text: str, today: date) -> str:
    """Replace a relative year, as in "March last year", with the year's number."""
    return _RELATIVE_YEAR_PATTERN.sub(
        lambda match: f"{match[1]} {today.year + _MODIFIER_OFFSETS[match[2]]}", normalized_text
    )


def _is_past_tense(normalized_text: str, end: int) -> bool:
    """Return whether the last verb before offset `end`, or else the first verb, is in the past tense.

    For "I was told it will come on Friday", "will" determines the tense.
    """
    verbs = list(_TENSE_PATTERN.finditer(normalized_text))
    nearest_verbs = [verb for verb in verbs if verb.start() < end][-1:] or verbs[:1]
    return any(verb["past"] for verb in nearest_verbs)


def _get_calendar_period(unit: str, day: date) -> Period:
    """Return the calendar day, week, weekend, month or year of `day`, as selected by `unit`."""
    if unit == "day":
        return Period(day, day)
    if unit in ("week", "weekend"):
        monday = day - timedelta(day.weekday())
        return Period(monday + timedelta(5 if unit == "weekend" else 0), monday + timedelta(6))
    first_day = day.replace(day=1, month=1 if unit == "year" else day.month)
    return Period(first_day, _shift_date(first_day, unit, 1) - timedelta(1))


def _shift_date(day: date, unit: str, count: int) -> date:
    months = {"month": 1, "year": 12}.get(unit, 0)
    return day + relativedelta(months=months * count, days=0 if months else count * (1 if unit == "day" else 7))


def _resolve_explicit_date(match: re.Match[str], today: date, is_past: bool) -> Period:
    day = parse(match[0], default=datetime(2000, 1, 1)).date()
    if not re.search(_YEAR_PATTERN, match[0]):
        years = range(today.year, today.year + (-9 if is_past else 9), -1 if is_past else 1)
        candidates = (day.replace(year=year) for year in years if isleap(year) or (day.month, day.day) != (2, 29))
        # A date in the last 60 days is more likely than the same date next year.
        day = next(
            candidate for candidate in candidates if (candidate <= today if is_past else (today - candidate).days <= 60)
        )
    return Period(day, day)


def _resolve_month(match: re.Match[str], today: date, is_past: bool) -> Period:
    modifier, month = match["which"], _PARSER_INFO.month(match["month"]) or 0
    if match["year"]:
        year = int(match["year"])
    elif modifier == "last" or (is_past and modifier != "next"):
        year = today.year - (month > today.month - (modifier == "last"))
    else:
        year = today.year + (month < today.month + (modifier == "next"))
    return _get_calendar_period("month", date(year, month, 1))


def _resolve_weekday(match: re.Match[str], today: date, is_past: bool) -> Period:
    is_future = match[1] == "next" or match.string.endswith(
        "for ", 0, match.start()
    )  # "For" marks a future date: "I bought tickets for Friday".
    search_backward = match[1] == "last" or (is_past and not is_future)
    step = -1 if search_backward else 1
    start = today + timedelta(step if match[1] in ("last", "next") else 0)
    return _get_calendar_period(
        "day", start + relativedelta(weekday=weekday(_PARSER_INFO.weekday(match[2][:3]) or 0, step))
    )


def _resolve_weekday_in_week(match: re.Match[str], today: date, _is_past: bool) -> Period:
    monday = _get_calendar_period("week", _shift_date(today, "week", _MODIFIER_OFFSETS[match[2]])).first_day
    return _get_calendar_period("day", monday + timedelta(_PARSER_INFO.weekday(match[1][:3]) or 0))


def _make_offset_resolver(sign: int) -> Callable[[re.Match[str], date, bool], Period]:
    return lambda match, today, _: _get_calendar_period(
        match[2], _shift_date(today, match[2], sign * parse_count(match[1]))
    )


def _resolve_relative_range(match: re.Match[str], today: date, _is_past: bool) -> Period:
    boundary_day = _shift_date(today, match[3], _MODIFIER_OFFSETS[match[1]] * parse_count(match[2]))
    return Period(min(today, boundary_day), max(today, boundary_day), is_upcoming=boundary_day > today)


def _resolve_holiday(match: re.Match[str], today: date, is_past: bool) -> Period:
    day = date(today.year, *_HOLIDAYS[match[0]])
    return _get_calendar_period("day", day + relativedelta(years=-(day > today) if is_past else day < today))


def parse_count(text: str) -> int:
    return _COUNT_WORDS.get(text) or int(text)


_UNIT_PATTERN = "(day|week|month|year)s?"
_RULES: list[tuple[re.Pattern[str], Callable[[re.Match[str], date, bool], Period]]] = [
    (
        compile_word_pattern(
            rf"{_YEAR_PATTERN}-\d\d-\d\d|(?:{_DAY_PATTERN} (?:of )?{MONTH_PATTERN}|"
            rf"{MONTH_PATTERN} {_DAY_PATTERN})(?:,? {_YEAR_PATTERN})?"
        ),
        _resolve_explicit_date,
    ),
    (
        compile_word_pattern(f"{_COUNT_PATTERN} {_UNIT_PATTERN} ago today"),
        lambda regex_match, today, _: _get_calendar_period(
            "day", _shift_date(today, regex_match[2], -parse_count(regex_match[1]))
        ),
    ),
    (
        compile_word_pattern(f"{_COUNT_PATTERN} {_UNIT_PATTERN} from (?:now|today)"),
        lambda regex_match, today, _: _get_calendar_period(
            "day", _shift_date(today, regex_match[2], parse_count(regex_match[1]))
        ),
    ),
    (
        compile_word_pattern(f"({'|'.join(_DAY_OFFSETS)})s?"),
        lambda match, today, _: _get_calendar_period("day", today + timedelta(_DAY_OFFSETS[match[1]])),
    ),
    (compile_word_pattern(f"{_COUNT_PATTERN} {_UNIT_PATTERN} ago"), _make_offset_resolver(-1)),
    (compile_word_pattern(f"in {_COUNT_PATTERN} {_UNIT_PATTERN}"), _make_offset_resolver(1)),
    (compile_word_pattern(f"(last|past|next) {_COUNT_PATTERN} {_UNIT_PATTERN}"), _resolve_relative_range),
    (
        compile_word_pattern(
            f"(?:the past|(?:in|over|for|during|within) the last) (week|month|year)(?! of| in {MONTH_PATTERN})"
        ),
        lambda match, today, _: Period(_shift_date(today, match[1], -1), today),
    ),
    (compile_word_pattern(f"({WEEKDAY_PATTERN}) (?:of )?(last|next) week"), _resolve_weekday_in_week),
    (compile_word_pattern(f"(?<!every )(?:(last|next|this) )?({WEEKDAY_PATTERN})"), _resolve_weekday),
    # Ambiguous without a modifier.
    (compile_word_pattern("(last|next|this|on) (mon|sat|(?<=st |xt )sun)(?! nav)"), _resolve_weekday),
    (
        compile_word_pattern(f"(?P<which>)(?P<month>{MONTH_PATTERN}),? (?:of )?(?P<year>{_YEAR_PATTERN})"),
        _resolve_month,
    ),
    (
        compile_word_pattern(
            f"(last|this past|past|this|next) (weekend|week|month|year)(?! (?:of|in) {MONTH_PATTERN})"
        ),
        lambda match, today, _: _get_calendar_period(
            match[2], _shift_date(today, match[2], _MODIFIER_OFFSETS[match[1]])
        ),
    ),
    (
        compile_word_pattern(
            f"(?P<which>in|last|next|this|during|until|since|of|for) (?P<month>{MONTH_PATTERN})(?P<year>)"
        ),
        _resolve_month,
    ),
    (
        compile_word_pattern(f"(?:in|since|of|during|from) ({_YEAR_PATTERN})"),
        lambda match, _, __: _get_calendar_period("year", date(int(match[1]), 1, 1)),
    ),
    (
        compile_word_pattern("(?:at|on|over|for) the (weekend)|rest of the (week|month)"),
        lambda regex_match, today, _: _get_calendar_period(regex_match[1] or regex_match[2], today),
    ),
    (compile_word_pattern("|".join(_HOLIDAYS)), _resolve_holiday),
    (
        compile_word_pattern("coming up|upcoming|whats ahead|on my (?:calendar|schedule|agenda)"),
        lambda _, today, __: Period(today, today + timedelta(_UPCOMING_DAYS), is_upcoming=True),
    ),
]
