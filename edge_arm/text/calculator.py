"""Arithmetic, percentages and conversions of units."""

import ast
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Any

from edge_arm.text.amounts import replace_number_words

_MAX_QUESTION_LENGTH = 200
_NUMBER_PATTERN = r"\d+(?:\.\d+)?"
_REWRITE_RULES = (
    (r"[£$€]", ""),
    (rf"({_NUMBER_PATTERN})k\b", r"(\1*1000)"),
    (r" ?per ?cent", "%"),
    (rf"({_NUMBER_PATTERN})% (?:off|discount on) (?:of )?({_NUMBER_PATTERN})", r"(\2*(100-\1)/100)"),
    (rf"add ({_NUMBER_PATTERN})%(?: \w+)? (?:to|on) ({_NUMBER_PATTERN})", r"(\2*(100+\1)/100)"),
    (rf"({_NUMBER_PATTERN}) ?(?:plus|\+) ?({_NUMBER_PATTERN})%(?! of)", r"(\1*(100+\2)/100)"),
    (rf"({_NUMBER_PATTERN}) ?(?:minus|less|-) ?({_NUMBER_PATTERN})%(?! of)", r"(\1*(100-\2)/100)"),
    (rf"({_NUMBER_PATTERN})%(?: tip| vat| tax)? (?:of|on)(?: a)? ", r"\1/100*"),
    (rf"(?:times|multiplied by|[×x*]) ?({_NUMBER_PATTERN})%", r"*(\1/100)"),
    (rf"square root of ({_NUMBER_PATTERN})", r"(\1**0.5)"),
    (r"half of", "0.5*"),
    (r" squared", "**2"),
    (r"\^|to the power of", "**"),
    (r"plus|added to", "+"),
    (r"minus|take away|less", "-"),
    (r"times|multiplied by|×|(?<=[\d ])x(?=[\d ])", "*"),
    (r"(?:divided by|÷) ?(\d+/\d+)", r"/(\1)"),
    (r"divided by|over|÷|(?:split |shared )?between", "/"),
)
_EXPRESSION_PATTERN = re.compile(r"[-(]*\d[\d.+*/() -]*")
_UNSUPPORTED_TOKEN_PATTERN = re.compile(
    r"%|\dp\b|\b(?:pence|cents|double|twice|half|third|quarter|sqrt|root|cubed|million)"
)
_NEGATIVE_NUMBER_PATTERN = re.compile(r"(^|[a-z] )(?:minus|negative) (?=\d)")
_FRACTION_PATTERN = re.compile(r"(?:(\d+) )?(\d+)/([1-9]\d*)")
_CONVERSION_PATTERN = re.compile(rf"(-?{_NUMBER_PATTERN}) ?([a-z° ]+?) (?:to|in|into|as) ([a-z° ]+)")
_HOW_MANY_PATTERN = re.compile(
    rf"how many ([a-z ]+?) (?:are |is )?(?:there )?(?:in|is|are|make) (?:an? |(-?{_NUMBER_PATTERN}) ?)([a-z ]+)"
)
_OPERATIONS: dict[type, Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_UNIT_ALIASES = {"c": "degC", "celsius": "degC", "centigrade": "degC", "f": "degF", "fahrenheit": "degF", "k": "km"}
_UNIT_ALIASES |= {"kilo": "kg", "kilos": "kg", "kph": "km/h", "fl oz": "floz", "fluid ounces": "floz"}
_REGIONAL_UNITS = ("pint", "gallon")
"""Units whose imperial and US sizes differ."""


def calculate_answer(question: str) -> tuple[str, str] | None:
    """Return the formatted result and a reply sentence, or None if `question` has no supported calculation."""
    text = replace_number_words(question.lower()[:_MAX_QUESTION_LENGTH]).rstrip("?.! ").removesuffix(" please")
    text = re.sub(r"(?<![\w.])\.(?=\d)", "0.", re.sub(r"(?<=\d),(?=\d{3})", "", text))
    if not any(map(str.isdigit, re.split("minus|negative", text)[0])):
        text = _NEGATIVE_NUMBER_PATTERN.sub(r"\1-", text, count=1)
    return _convert_units(text) or _evaluate_arithmetic(text)


def _evaluate_arithmetic(text: str) -> tuple[str, str] | None:
    for pattern, replacement in _REWRITE_RULES:
        text = re.sub(pattern, replacement, text)
    expressions = [expression.strip(" .") for expression in _EXPRESSION_PATTERN.findall(text)]
    if len(expressions) != 1 or _UNSUPPORTED_TOKEN_PATTERN.search(text):  # Unparsed tokens would be silently ignored.
        return None
    with suppress(SyntaxError, ValueError):
        tree = ast.parse(expressions[0], mode="eval").body
        if isinstance(tree, ast.BinOp):
            try:
                formatted_result = _format_number(_evaluate_node(tree))
            except ArithmeticError:
                return "", "That has no answer that I can give: it divides by zero, or is too large."
            return formatted_result, f"That is {formatted_result}."
    return None


def _evaluate_node(node: ast.expr) -> Decimal:
    if isinstance(node, ast.Constant):
        return Decimal(str(node.value))
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -_evaluate_node(node.operand)
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATIONS:
        return _OPERATIONS[type(node.op)](_evaluate_node(node.left), _evaluate_node(node.right))
    raise ValueError


def _convert_units(text: str) -> tuple[str, str] | None:
    text = _FRACTION_PATTERN.sub(
        lambda fraction_match: f"{int(fraction_match[1] or 0) + int(fraction_match[2]) / int(fraction_match[3]):g}",
        text,
    )
    if match := _HOW_MANY_PATTERN.search(text):
        number, source, target = match[2] or "1", match[3], match[1]
    elif match := _CONVERSION_PATTERN.search(text):
        number, source, target = match.groups()
    else:
        return None
    # An unmatched number, such as the 5 in "5 feet 10 inches".
    if any(map(str.isdigit, text.replace(match[0], ""))):
        return None
    systems = (
        {"imperial_": " (UK)", "": " (US)"} if any(unit in source + target for unit in _REGIONAL_UNITS) else {"": ""}
    )
    results = {}
    with suppress(Exception):  # pint raises both its own and built-in exceptions for unknown units.
        for prefix, region_label in systems.items():
            quantity = _load_unit_registry().Quantity(float(number), _normalize_unit(source, prefix))
            results[region_label] = _format_number(
                Decimal(f"{quantity.to(_normalize_unit(target, prefix)).magnitude:.12g}")
            )
    if not results:
        return None
    result_text = " or ".join(
        f"{formatted_result} {target.strip()}{region_label}" for region_label, formatted_result in results.items()
    )
    return next(iter(results.values())), f"{number} {source.strip()} is {result_text}."


def _normalize_unit(unit_text: str, prefix: str) -> str:
    name = unit_text.replace("degrees", "").replace("degree", "").replace("°", "").strip()
    return prefix + name if name.startswith(_REGIONAL_UNITS) else _UNIT_ALIASES.get(name, name)


@cache
def _load_unit_registry() -> Any:
    import pint  # Imported lazily, because the import takes about 0.3 seconds.

    return pint.UnitRegistry()


def _format_number(number: Decimal) -> str:
    return f"{round(number, 2 if abs(number) >= 1 else 4).normalize():f}"
