"""Parse monetary amounts and measurements into a `Decimal` with a currency or unit."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

from edge_arm.text.calendar_names import MONTH_PATTERN
from edge_arm.text.numbers import infer_decimal_separator, parse_number
from edge_arm.text.tokens import compile_word_pattern, extract_terms, tokenize_words

_ONES_WORDS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS_WORDS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: value for value, word in enumerate(f"{_ONES_WORDS} seventeen eighteen nineteen".split())}
NUMBER_WORDS |= {word: 10 * value for value, word in enumerate(_TENS_WORDS.split(), 2)}
_MULTIPLIERS = {"k": 1000, "thousand": 1000, "grand": 1000, "million": 10**6, "m": 10**6, "billion": 10**9, "bn": 10**9}
_BELOW_100_PATTERN = rf"(?:{'|'.join(NUMBER_WORDS)})(?:(?<=ty)[ -](?:{'|'.join(list(NUMBER_WORDS)[1:10])}))?\b"
_ARTICLE_AS_ONE_PATTERN = "(?<!half )(?<!of )a(?= hundred| thousand| million)"
_BELOW_1000_PATTERN = (
    rf"(?:{_BELOW_100_PATTERN}|{_ARTICLE_AS_ONE_PATTERN})(?: hundred(?:(?: and)? {_BELOW_100_PATTERN}(?! hundred))?)?"
)
_NUMBER_WORDS_PATTERN = compile_word_pattern(
    rf"{_BELOW_1000_PATTERN}(?: (?:thousand|grand|million)(?:(?: and)? "
    rf"{_BELOW_1000_PATTERN}\b(?! thousand| grand| million))?)?"
)
_SCALED_NUMBER_PATTERN = re.compile(
    r"(?<![\d.,])(?:(?<=[£$€₹¥])(\d+(?:\.\d+)?)(m(?![&])|bn)|(\d+(?:\.\d+)?) ?(thousand|grand|[mb]illion)|"
    r"(\d+(?:\.\d+)?)(k)(?= (?:steps|quid|pounds|dollars|bucks|euros|rupees)))\b"
)
_BANKNOTE_PATTERN = compile_word_pattern(r"(\d{1,3}) (fiver|tenner)s|(fiver|tenner)")
_MINOR_UNITS_PATTERN = re.compile(
    r"(?<![\w.,])(\d+) (pounds?|quid|dollars?|bucks|euros?) (?:and )?(\d\d)(?: ?(?:p|pence|cents))?\b"
    r"(?![:/.]\d| ?[ap]m\b)(?= ?([a-z]*))"
)
_WEIGHT_CONTEXT_PATTERN = re.compile(
    r"\bweigh(?:s|ed|ing)?\b|\bweight(?: today| now| this \w+)?(?::| is| was| \d)|pounds (?:of|in) weight",
    re.IGNORECASE,
)
CURRENCIES = ("£", "$", "€", "₹", "¥")
UNSPECIFIED_CURRENCY = "¤"
"""Placeholder unit for a monetary amount without a stated currency."""
_UNIT_SYNONYMS = {
    "£": "quid pound pounds gbp",
    "$": "dollar dollars buck bucks usd",
    "€": "euro euros eur",
    "₹": "rupee rupees rs inr",
    "kg": "kg kgs kilo kilos kilogram kilograms",
    "lb": "lb lbs",
    "km": "k km kms kilometre kilometres kilometer kilometers",
    "miles": "mi mile miles",
    "hours": "h hr hrs hour hours",
    "minutes": "min mins minute minutes",
    "litres": "l litre litres liter liters",
}
_UNIT_SYMBOLS = ("g", "mg", "ml", "cm", "m", "st", "stone", "kwh", "kcal", "bpm", "mmol")
_UNIT_BY_WORD = {word: unit for unit, synonyms in _UNIT_SYNONYMS.items() for word in synonyms.split()}
_AMOUNT_PATTERN = re.compile(
    r"(?<![\w/:.,])([£$€₹¥]|rs\.? ?)? ?(\d[\d.,]*\d|\d)(/\d+)?(?![\d:])(?: ?([£$€₹¥]|[a-z]+))?"
)
_MAX_NUMBER_LENGTH = 15


class Amount(NamedTuple):
    number: Decimal
    unit: str
    """A currency symbol, a unit of measure, a counted noun, or an empty string."""
    denominator: str = ""
    """The suffix of a two-part measurement, such as "/84" in a blood pressure."""

    def __str__(self) -> str:
        if self.unit in CURRENCIES:
            return f"{'-' * (self.number < 0)}{self.unit}{abs(self.number):.2f}"
        return f"{self.formatted_number}{self.denominator} {self.unit}".strip(f" {UNSPECIFIED_CURRENCY}")

    @property
    def is_money(self) -> bool:
        """Whether the unit is a currency symbol or an uppercase currency code."""
        return self.unit in (*CURRENCIES, UNSPECIFIED_CURRENCY) or self.unit.isupper()

    @property
    def formatted_number(self) -> str:
        return f"{self.number:.2f}" if self.is_money else f"{round(self.number, 2).normalize():f}"


def replace_number_words(text: str) -> str:
    """Replace number words and multipliers with digits. `text` must be lowercase."""
    return _SCALED_NUMBER_PATTERN.sub(_expand_multiplier, _NUMBER_WORDS_PATTERN.sub(_convert_number_words, text))


def _convert_number_words(match: re.Match[str]) -> str:
    total = group = 0
    for word in match[0].replace("-", " ").split():
        if word == "hundred":
            group *= 100
        elif word in _MULTIPLIERS:
            total, group = group * _MULTIPLIERS[word], 0
        else:
            group += NUMBER_WORDS.get(word, word == "a")
    return str(total + group)


def _expand_multiplier(match: re.Match[str]) -> str:
    number, scale = filter(None, match.groups())
    return f"{(Decimal(number) * _MULTIPLIERS[scale]).normalize():f}"


def _convert_banknotes(match: re.Match[str]) -> str:
    return f"£{int(match[1] or 1) * (5 if 'fiver' in match[0] else 10)}"


def _merge_minor_units(match: re.Match[str]) -> str:
    """Merge pounds and pence into a decimal, unless the second number has its own unit: "20 quid 10 minutes ago"."""
    major_units, currency, minor_units, next_word = match.groups()
    is_separate_number = (
        next_word in _UNIT_BY_WORD or _is_unit_word(next_word) or re.fullmatch(MONTH_PATTERN, next_word)
    )
    return match[0] if is_separate_number and match[0][-1].isdigit() else f"{major_units}.{minor_units} {currency}"


def parse_amounts(text: str, sentence: str = "") -> list[Amount]:
    """Return the amounts in `text`, skipping malformed numbers such as 12.3.4.

    `sentence` determines whether "pounds" is a currency or a weight.
    """
    text = _BANKNOTE_PATTERN.sub(_convert_banknotes, replace_number_words(text.lower()))
    if _WEIGHT_CONTEXT_PATTERN.search(sentence or text):
        text = text.replace("pound", "lb")
    text = _MINOR_UNITS_PATTERN.sub(_merge_minor_units, text)
    amounts = []
    for currency_symbol, digits, denominator, word in _AMOUNT_PATTERN.findall(text):
        unit = _UNIT_BY_WORD.get(currency_symbol.strip(". "), currency_symbol) or _UNIT_BY_WORD.get(
            word, word if word in CURRENCIES or _is_unit_word(word) else ""
        )
        number = _parse_amount_number(digits, is_euros=unit == "€")
        if number is not None and word in ("p", "pence") and not currency_symbol:
            amounts.append(Amount(number / 100, "£"))
        elif number is not None:
            amounts.append(Amount(number * (1000 if currency_symbol and word == "k" else 1), unit, denominator))
    return amounts


def parse_amounts_at_spans(text: str, spans: Iterable[tuple[int, int]]) -> list[Amount]:
    """Return the amounts at the parser's `spans`. A span may omit the unit, and one amount may have two spans."""
    merged_spans: list[tuple[int, int]] = []
    for start, end in spans:
        if merged_spans and start - merged_spans[-1][1] <= 1:
            merged_spans[-1] = merged_spans[-1][0], end
        else:
            merged_spans.append((start, end))
    amounts = []
    for start, end in merged_spans:
        extended_amounts = parse_amounts(text[max(start - 1, 0) : end] + " ".join(text[end:].split(" ")[:2]), text)
        amounts += extended_amounts[: max(len(parse_amounts(text[start:end])), 1)]
    return amounts


def parse_column_unit(text: str) -> str:
    """Return the unit of measure in a column name, such as "km" for "Distance (km)"."""
    units = (_UNIT_BY_WORD.get(word, word if word in _UNIT_SYMBOLS else "") for word in tokenize_words(text))
    return next((unit for unit in units if unit and unit not in CURRENCIES), "")


def _is_unit_word(word: str) -> bool:
    """Return whether `word` is a plural noun or a unit symbol. "Today" in "67.1 today" is neither."""
    return (word.endswith("s") and bool(extract_terms(word))) or word in _UNIT_SYMBOLS


def _parse_amount_number(digits: str, *, is_euros: bool) -> Decimal | None:
    """Parse `digits`: €1.200 is 1200, but £1.459 is 1.459. A comma before one or two digits is a decimal separator."""
    separator, may_group_thousands = infer_decimal_separator(digits)
    if may_group_thousands:
        separator = "," if separator == "." and is_euros else "."
    return parse_number(digits, separator) if len(digits) <= _MAX_NUMBER_LENGTH else None
