"""Date and time patterns, and rewrite rules that normalize equivalent phrases to the one form that is parsed."""

import re

from edge_arm.text.amounts import replace_number_words
from edge_arm.text.calendar_names import MONTH_PATTERN
from edge_arm.text.tokens import compile_word_pattern, normalize_for_matching

DAY_NAME_PATTERN = compile_word_pattern(r"(mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?(s)?")
FREQUENCY_ADVERBS = {
    "hourly": "hour",
    "daily": "day",
    "nightly": "day",
    "everyday": "day",
    "weekly": "week",
    "fortnightly": "fortnight",
    "monthly": "month",
    "yearly": "year",
    "annually": "year",
}
RECURRENCE_PATTERN = compile_word_pattern(
    rf"(?:every|each|once a) (other |\d{{1,3}} )?(minute|min|hour|day|week(?!day|end)|fortnight|month|year)?s?|"
    rf"({'|'.join(FREQUENCY_ADVERBS)})"
)
DATE_RANGE_PATTERN = compile_word_pattern(
    rf"(\d\d?)(?:st|nd|rd|th)?(?: ({MONTH_PATTERN}))? ?(?:-|to|till?|until) "
    rf"?(?:the )?(\d\d?)(?:st|nd|rd|th)? (?:of )?({MONTH_PATTERN})"
)
MONTH_NAME_DATE_PATTERN = compile_word_pattern(
    rf"(\d\d?)(?:st|nd|rd|th)? (?:of )?({MONTH_PATTERN})|({MONTH_PATTERN})"
    rf" (?:the )?(\d\d?)(?:st|nd|rd|th)?(?![:.]\d| ?[ap]m)"
)
NUMERIC_DATE_PATTERN = compile_word_pattern(r"(\d\d?)/(\d\d?)(?:/(\d{4}|\d\d))?")
ORDINAL_DAY_PATTERN = compile_word_pattern(r"(\d\d?)(?:st|nd|rd|th)")

_ORDINAL_WORDS = """
    first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth
    sixteenth seventeenth eighteenth nineteenth twentieth
"""
_ORDINAL_VALUES = {word: value for value, word in enumerate(_ORDINAL_WORDS.split(), 1)} | {"thirtieth": 30}
_ORDINAL_PATTERN = rf"(?:(twenty|thirty)[ -])?({'|'.join(_ORDINAL_VALUES)})"
_ORDINAL_WORD_DAY_PATTERNS = (
    compile_word_pattern(rf"{_ORDINAL_PATTERN}(?= of (?:every|each|the month|next|{MONTH_PATTERN}\b)|$)"),
    compile_word_pattern(rf"(?<=[a-z] ){_ORDINAL_PATTERN}(?= at\b|,)"),
    compile_word_pattern(rf"{_ORDINAL_PATTERN}(?= (?:and \w+ )?{DAY_NAME_PATTERN.pattern})"),
    compile_word_pattern(rf"(?<=every ){_ORDINAL_PATTERN}(?= (?:day|week|month))"),
)
"""The contexts in which an ordinal word is a day. In others it rarely is: "my first lesson"."""
_FREQUENCY_ADJECTIVE_PATTERN = compile_word_pattern(
    rf"(the|an?|my|our|his|her|their) (?:{'|'.join(FREQUENCY_ADVERBS)}|quarterly)"
)
_MINUTES_TO_PATTERN = compile_word_pattern(
    r"(?<!from )((?<=at )(?:five|ten)|(?:five|ten)(?! \w+ \w+ ?[ap]m\b)|twenty|twenty[ -]five) (?:to|till?)(?= )"
)
"""Matches "five to" as minutes before the hour. Without a preceding "at", "five to seven pm" is a range."""
_DAY_PATTERN = r"(\d\d?)(?:st|nd|rd|th)?"
_REWRITE_RULES = (
    (compile_word_pattern("(?:12 ?)?(?:noon|midday)"), "12pm"),
    (compile_word_pattern("past midnight"), "past 12am"),
    (compile_word_pattern("midnight"), "11:59pm"),
    (compile_word_pattern("quarter (?:of|till?)(?= \\d)"), "quarter to"),
    (compile_word_pattern(r"(quarter|5|10|20|25) after(?= \d)"), r"\1 past"),
    (
        compile_word_pattern(
            rf"at (\d\d?) ([0-5]\d)(?=\b|[ap]m)(?![/:]| (?:of )?{MONTH_PATTERN}\b| min| past)([ap]m)?"
        ),
        r"at \1:\2\3",
    ),
    (
        compile_word_pattern(
            rf"(?<!\d )({MONTH_PATTERN}) {_DAY_PATTERN} ?(?:-|to|till?|until|through) ?({MONTH_PATTERN}) {_DAY_PATTERN}"
        ),
        r"\2 \1 to \4 \3",
    ),
    (
        compile_word_pattern(
            rf"(?<!\d )({MONTH_PATTERN}) {_DAY_PATTERN} ?(?:-|to|through) "
            rf"?{_DAY_PATTERN}(?![:.]\d| ?[ap]m| {MONTH_PATTERN}\b)"
        ),
        r"\2 to \3 \1",
    ),
    (compile_word_pattern("(?<!once )a fortnight"), "2 weeks"),
    (compile_word_pattern("hr(s?)"), r"hour\1"),
    (compile_word_pattern("wk(s?)"), r"week\1"),
    (compile_word_pattern("every half (?:an )?hour"), "every 30 minutes"),
    (compile_word_pattern("every couple(?: of)?"), "every 2"),
    (compile_word_pattern("every quarter(?! of)|quarterly"), "every 3 months"),
    (
        compile_word_pattern(
            rf"every ([234])(?:nd|rd|th)(?= (?:day|week|month|{DAY_NAME_PATTERN.pattern}(?!.*month)))"
        ),
        r"every \1",
    ),
    (
        compile_word_pattern(rf"(?<!next )((?:[1-4](?:st|nd|rd|th)|last) {DAY_NAME_PATTERN.pattern}) of the month"),
        r"\1 of every month",
    ),
    (
        compile_word_pattern(
            rf"apart from|other than|excluding|(?:but not|but|not)(?= (?:on )?(?:{DAY_NAME_PATTERN.pattern}|weekends))"
        ),
        "except",
    ),
)


def normalize_time_text(time_text: str) -> str:
    text = _MINUTES_TO_PATTERN.sub(r"\1 minutes to", normalize_for_matching(time_text))
    for pattern in _ORDINAL_WORD_DAY_PATTERNS:
        text = pattern.sub(_convert_ordinal, text)
    text = replace_number_words(text)
    for pattern, replacement in _REWRITE_RULES:
        text = pattern.sub(replacement, text)
    return text.replace("between ", "from ").replace(" and ", " to ") if "between " in text else text


def remove_frequency_adjectives(time_text: str) -> str:
    """Remove frequency words used as adjectives: "send the monthly report" is not a recurrence."""
    return _FREQUENCY_ADJECTIVE_PATTERN.sub(r"\1", normalize_for_matching(time_text))


def has_exclusion(time_text: str) -> bool:
    return "except" in normalize_time_text(time_text)


def _convert_ordinal(match: re.Match[str]) -> str:
    return f"{_ORDINAL_VALUES[match[2]] + {'twenty': 20, 'thirty': 30}.get(match[1], 0)}th"
