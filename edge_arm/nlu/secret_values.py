"""Extract the value that an erasure targets, such as a password, number, address or name, and locate it in texts."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Literal

from edge_arm.nlu import rules
from edge_arm.nlu.secret_fields import find_labelled_secrets
from edge_arm.temporal.periods import parse_period
from edge_arm.text.calendar_names import MONTH_PATTERN
from edge_arm.text.identifiers import extract_identifiers
from edge_arm.text.sentences import Span, split_sentences
from edge_arm.text.spans import replace_spans
from edge_arm.text.tokens import STOP_WORDS, extract_terms, normalize_for_matching

_MAX_SHORT_LENGTH = 5
"""Maximum alphanumeric length at which two memories may contain the same value by coincidence."""
_MIN_UNAMBIGUOUS_DIGITS = 12
PHONE_DIGIT_RANGE = range(9, 14)
_MAX_PASSPHRASE_WORDS = 6
_SEPARATOR_PATTERN = r"[\W_]{0,3}"
_COPULA_PATTERN = re.compile(r"\b(?:is|was|are|to)(?: now)?:? |['’]s (?=\S*\d)|[:=] ?", re.IGNORECASE)
_STREET_TYPE_PATTERN = (
    "street|st|road|rd|lane|ln|avenue|ave|drive|dr|close|way|row|place|court|terrace|crescent|boulevard|blvd"
)
_STREET_PATTERN = re.compile(
    rf"\b(\d{{1,5}}[a-z]?,? (?:[^\W\d]+[ -]){{0,2}}[^\W\d]+) (?:{_STREET_TYPE_PATTERN})\b", re.IGNORECASE
)
_TIME_OR_AMOUNT_PATTERN = re.compile(
    rf"\d\d?:\d\d.*|\d{{1,4}}[-/.]\d\d?[-/.]\d{{2,4}}|.*\b{MONTH_PATTERN}\b.*|\d{{1,3}}(?:,\d{{3}})+|\d+\.\d\d?",
    re.IGNORECASE,
)
_DIALLING_PREFIX_PATTERN = re.compile(r"(?<![\d+])(?:(?:\+|00)\d{1,3}[ .-]?(?:\(0\) ?)?\(?|\(?0|1[ .-]\(?|\()\Z")
_EMAIL_PATTERN = re.compile(r"[\w.+-]+@[\w-]+(?:\.[a-z]{2,})+", re.IGNORECASE)
_MIN_CREDENTIAL_LENGTH = 4
_ADDRESS_CHARACTER_PATTERN = re.compile(r"[\w.+-]")


@dataclass(frozen=True)
class SecretValue:
    text: str
    kind: Literal["password", "code", "street", "name"]
    topic: frozenset[str] = frozenset()
    """The other terms of the statement that contained the value. Empty if the value was typed in the request."""

    @cached_property
    def normalized_text(self) -> str:
        return normalize_value(self.text)

    @property
    def is_short(self) -> bool:
        return len(self.normalized_text) <= _MAX_SHORT_LENGTH

    @cached_property
    def variants(self) -> list[str]:
        """Alphanumeric forms of the value. A phone number has one form per possible country code length."""
        if not (self.normalized_text.isdigit() and len(self.normalized_text) in PHONE_DIGIT_RANGE):
            return [self.normalized_text]
        national_forms = {
            form
            for identifier in extract_identifiers(self.text)
            for form in identifier.forms
            if self.normalized_text.endswith(form)
        }
        return sorted({self.normalized_text, *national_forms}, key=len, reverse=True)

    @cached_property
    def prefilter_pattern(self) -> str:
        """A DuckDB pattern that matches every text that may contain the value. Unicode classes compile slowly."""
        return ("[^a-z0-9]*" if self.normalized_text.isascii() else r"[^\pL\pN]*").join(self.variants[-1])

    def find_spans(self, text: str) -> list[Span]:
        """Return the spans of the value in `text`, ignoring case and spacing, including inside longer words."""
        spans = (self._get_redaction_span(text, *match.span()) for match in self._pattern.finditer(text))
        return [span for span in spans if span]

    def find_partial_matches(self, text: str) -> list[Span]:
        """Return the spans of the value's characters in `text`, including inside another number, address or name."""
        return [match.span() for match in self._pattern.finditer(text) if self._has_valid_spacing(text, *match.span())]

    def is_coincidental_match(self, text: str) -> bool:
        """Return whether the value is short and occurs in `text` with a different topic."""
        if not (self.is_short and self.topic):
            return False
        text_topic = _extract_topic(text, self.text)
        return bool(text_topic) and not (text_topic <= self.topic or self.topic <= text_topic)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        alternatives = [_SEPARATOR_PATTERN.join(variant) for variant in self.variants]
        if self.kind == "street":
            alternatives = [rf"{alternatives[0]}(?: ?(?:{_STREET_TYPE_PATTERN})\b)?"]
        return re.compile(
            "|".join([*([re.escape(self.text)] if self.kind == "password" else []), *alternatives]), re.IGNORECASE
        )

    def _has_valid_spacing(self, text: str, start: int, end: int) -> bool:
        """Return False if the match only crosses a word boundary, as "ana" does in "can a"."""
        if text[start:end].isalnum() or self.normalized_text.isdigit() or text[start:end].lower() == self.text.lower():
            return not self.is_short or not re.search(r"[^\w -]", text[start:end].replace(self.text, ""))
        return (
            not (text[start - 1 : start].isalpha() or text[end : end + 1].isalpha())
            or len(self.normalized_text) > 2 * _MAX_SHORT_LENGTH
        )

    def _get_redaction_span(self, text: str, start: int, end: int) -> Span | None:
        """Return the span to redact for the match from `start` to `end`, or None for a false positive."""
        if not self._has_valid_spacing(text, start, end):
            return None
        if self.kind == "name":
            return self._get_name_span(text, start, end)
        if len(self.variants) > 1 and (prefix := _DIALLING_PREFIX_PATTERN.search(text, max(start - 12, 0), start)):
            start = prefix.start()
        if (self.kind == "password" and not self.is_short) or sum(
            map(str.isdigit, self.normalized_text)
        ) >= _MIN_UNAMBIGUOUS_DIGITS:
            return start, end
        return None if self._is_partial_match(text, start, end) else (start, end)

    def _is_partial_match(self, text: str, start: int, end: int) -> bool:
        """Return whether the match is only part of a longer number or of another address."""
        prefix_text, suffix_text = text[max(start - 2, 0) : start], text[end : end + 2]
        if "@" in self.text:
            return bool(re.search(r"[^\W_][.+-]?\Z", prefix_text) or re.match(r"[.-]?[^\W_]", suffix_text))
        if self.normalized_text.isalpha():
            return self.is_short and (prefix_text[-1:].isalpha() or suffix_text[:1].isalpha())
        continuation_pattern = r"[.,/-]?\d" if self.is_short else r"[.-]?\d"
        starts_inside_number = self.normalized_text[0].isdigit() and re.match(continuation_pattern, prefix_text[::-1])
        return bool(
            starts_inside_number or (self.normalized_text[-1].isdigit() and re.match(continuation_pattern, suffix_text))
        )

    def _get_name_span(self, text: str, start: int, end: int) -> Span | None:
        address_start, name_end = start, end
        while address_start and _ADDRESS_CHARACTER_PATTERN.match(text, address_start - 1):
            address_start -= 1
        address = re.match(r"[\w.+-]*@[\w-]+(?:\.[\w-]+)+", text[address_start:])
        if address and (not self.is_short or not text[start - 1 : start].isalpha()):
            return address_start, address_start + address.end()
        prefix_text, suffix_text = text[start - 1 : start], text[name_end : name_end + 1]
        if (prefix_text.isalpha() and not text[start].isupper()) or suffix_text.islower():
            return None  # Oskari is not Oskar.
        is_in_prose = not re.search(r"[\d_/@]|\w[.-]\w", text[max(start - 2, 0) : name_end + 2])
        is_common_word = self.is_short and is_in_prose and text[start].islower() and text != text.lower()
        return None if is_common_word else (start, name_end)  # A frank talk is not Frank.


def has_code_label(text: str, value: str) -> bool:
    """Return whether `text` labels `value` as a code, such as a password or an account.

    If the clause containing `value` has no label, any label in `text` is used.
    """
    clause = next(
        (candidate_clause for candidate_clause in re.split("[,;.] | and ", text) if value in candidate_clause), text
    )
    labels = rules.VALUE_LABELS.intersection(extract_terms(clause)) - {"number"} or extract_terms(text)
    return not rules.CODE_LABELS.isdisjoint(labels)


def extract_secret_values(
    request_values: Sequence[str], statements: Iterable[str], secrets: Iterable[str] = ()
) -> list[SecretValue]:
    """Return the values to erase.

    `request_values` are the identifiers and names in the request. If there are none, the values come from `statements`.
    `secrets` are the spans that the parser tagged in `statements`, which need no label such as "password".
    """
    statements = list(statements)
    sentences = [sentence for text in statements for sentence in split_sentences(text)]
    stated_values = [value for sentence in sentences for value in _iter_stated_values(sentence)]
    stated_values += [
        value
        for text in statements
        for value in _extract_labelled_values(text)
        if value.normalized_text not in {stated_value.normalized_text for stated_value in stated_values}
    ]
    for secret in secrets:
        if (
            not any(
                value.find_spans(secret) or normalize_value(secret) in value.normalized_text for value in stated_values
            )
            and not secret.isalpha()
        ):
            matching_sentences = (
                candidate_text
                for candidate_text in sentences
                if secret in candidate_text and not parse_period(candidate_text, date(2000, 1, 1))
            )
            stated_values += [
                SecretValue(secret, "code", _extract_topic(sentence, secret)) for sentence in matching_sentences
            ]
    values = [] if request_values else stated_values
    for word in request_values:
        normalized_text = normalize_value(word)
        matching_values = [
            value
            for value in stated_values
            if value.normalized_text == normalized_text
            or (value.kind == "password" and normalized_text in value.normalized_text)
        ]
        values += [SecretValue(value.text, value.kind) for value in matching_values]
        if not matching_values and (extract_identifiers(word) or " " not in word or not word.islower()):
            values.append(SecretValue(word, "code" if extract_identifiers(word) else "name"))
    return list(
        {(value.normalized_text, value.topic): value for value in values if len(value.normalized_text) > 2}.values()
    )


def select_confidential_values(text: str, marked_secrets: Iterable[str]) -> tuple[list[SecretValue], list[str]]:
    """Return the values that `text` states and the parser's `marked_secrets`, both without contact details."""
    stated_values = extract_secret_values((), [text])
    streets = [value.text for value in stated_values if value.kind == "street"]
    tagged_secrets = (secret for secret in marked_secrets if not any(street in secret for street in streets))
    return (
        [value for value in stated_values if not _is_contact_detail(value, text)],
        [secret for secret in tagged_secrets if not _is_contact_detail(SecretValue(secret, "code"), text)],
    )


def extract_credentials(text: str, marked_secrets: Sequence[str]) -> list[SecretValue]:
    """Return the secrets in `text` that are certain enough to be masked in other texts too.

    A lowercase word in prose must be in `marked_secrets`: "the password is different" yields no credential.
    """
    credentials = list(_extract_labelled_values(text))
    if marked_secrets or not rules.PASSWORD_LABELS.isdisjoint(extract_terms(text)):
        stated_values, tagged_secrets = select_confidential_values(text, marked_secrets)
        credentials += [
            stated_value
            for stated_value in stated_values
            if stated_value.kind == "password" and not (stated_value.text.isalpha() and stated_value.text.islower())
        ]
        credentials += [SecretValue(secret, "code") for secret in tagged_secrets]
    return [value for value in credentials if len(value.normalized_text) >= _MIN_CREDENTIAL_LENGTH]


def _is_contact_detail(value: SecretValue, text: str) -> bool:
    is_phone = (
        value.normalized_text.isdigit() and len(value.normalized_text) in PHONE_DIGIT_RANGE and value.text[0] in "+0("
    )
    is_phone = is_phone and not has_code_label(text, value.text)
    return value.kind == "street" or (value.kind == "code" and (bool(_EMAIL_PATTERN.fullmatch(value.text)) or is_phone))


def _extract_labelled_values(text: str) -> Iterator[SecretValue]:
    """Yield each labelled field's value.

    A remark may follow the value, so a first word with a digit is also yielded.
    """
    for start, end in find_labelled_secrets(text):
        field = text[start:end].strip("\"'`“”*").removesuffix(".")
        first_word = field.partition(" ")[0].rstrip(",;")
        is_value = (
            not first_word.isdigit() and any(map(str.isdigit, first_word)) and len(first_word) > _MAX_SHORT_LENGTH
        )
        for value in dict.fromkeys([field, first_word] if is_value else [field]):
            if not extract_terms(value) or "…" in value:
                continue
            yield SecretValue(value, "password", _extract_topic(text[max(text.rfind("\n", 0, start), 0) : end], value))


def redact_spans(text: str, spans: Iterable[Span]) -> str:
    """Replace each of `spans` with an ellipsis. Return an empty string if no alphanumeric character remains."""
    remainder = replace_spans(text, spans, lambda _: "…")
    return remainder if remainder == text or any(map(str.isalnum, remainder)) else ""


def _iter_stated_values(sentence: str) -> Iterator[SecretValue]:
    """Yield the values that `sentence` primarily states, excluding incidental ones such as an appointment's phone
    number.
    """
    sentence_terms = set(extract_terms(sentence))
    has_label = not rules.VALUE_LABELS.isdisjoint(sentence_terms)
    if not has_label and parse_period(sentence, date(2000, 1, 1)):
        return
    copulas = [
        match
        for match in _COPULA_PATTERN.finditer(sentence)
        if not rules.VALUE_LABELS.isdisjoint(extract_terms(sentence[: match.start()]))
    ]
    value_text = sentence[copulas[0].end() :] if copulas else sentence
    if passwords := list(_extract_passwords(sentence, copulas)):
        yield from (SecretValue(password, "password", _extract_topic(sentence, password)) for password in passwords)
        remainder = sentence[sentence.rindex(passwords[-1]) + len(passwords[-1]) :]
        yield from _iter_stated_values(remainder) if not rules.VALUE_LABELS.isdisjoint(extract_terms(remainder)) else ()
        return
    for street in _STREET_PATTERN.finditer(sentence):
        if STOP_WORDS.isdisjoint(normalize_for_matching(street[1]).split()):
            yield SecretValue(street[1], "street", _extract_topic(sentence, street[1]))
    if copulas and "address" in sentence_terms and (line := re.match(r"(?=[^,@]*\d)[^,@]* [^,@.]*", value_text)):
        yield from (
            []
            if _STREET_PATTERN.search(line[0])
            else [SecretValue(line[0], "street", _extract_topic(sentence, line[0]))]
        )
    for code in _extract_codes(value_text) or _extract_codes(sentence):
        is_subject = sentence.startswith(code) and not has_label and len(sentence.split()) > len(code.split()) + 1
        if not is_subject and (has_label or "@" in code[1:] or sum(map(str.isdigit, code)) > _MAX_SHORT_LENGTH + 1):
            yield SecretValue(code, "code", _extract_topic(sentence, code))


def _extract_passwords(sentence: str, copulas: Iterable[re.Match[str]]) -> Iterator[str]:
    """Yield one value for each password label in `sentence`. `copulas` are the matches of `_COPULA_PATTERN`."""
    position = 0
    for copula in copulas:
        has_label = not rules.PASSWORD_LABELS.isdisjoint(extract_terms(sentence[position : copula.start()]))
        if has_label and (password := _parse_password(sentence[copula.end() :])):
            yield password
            position = copula.end() + len(password)


def _extract_codes(text: str) -> list[str]:
    codes = (identifier.text for identifier in extract_identifiers(text) if identifier.is_distinctive)
    return [
        code
        for code in codes
        if not _TIME_OR_AMOUNT_PATTERN.fullmatch(code) and not re.search(rf"[$£€]{re.escape(code)}", text)
    ]


def _parse_password(value_text: str) -> str:
    """Return the password that starts `value_text`, the text after the copula.

    The password is a quotation, a word with a digit or symbol, or the words before the next stop word.
    """
    if quote_match := re.match(r"[\"“'‘`](.+?)[\"”'’`](?!\w)", value_text):
        return quote_match[1]
    password_words: list[str] = []
    for word in value_text.split()[:_MAX_PASSPHRASE_WORDS]:
        stripped_word = word.removesuffix(".").rstrip(",;")
        if (
            normalize_for_matching(stripped_word) in STOP_WORDS
            or (password_words and password_words[0].isalpha() != stripped_word.isalpha())
            or not stripped_word
        ):
            break
        if password_words and not password_words[0].isalpha() and not (password_words[-1] + stripped_word).isdigit():
            break
        password_words.append(stripped_word)
        if stripped_word != word:
            break
    # "The password is written on the router" contains no password.
    is_description = (
        password_words
        and password_words[0].isalpha()
        and password_words[0].islower()
        and len(password_words) < len(value_text.split())
        and "," not in value_text
    )
    return "" if is_description and password_words[0].endswith(("ed", "en")) else " ".join(password_words)


def _extract_topic(sentence: str, value: str) -> frozenset[str]:
    return frozenset(extract_terms(sentence)) - frozenset(extract_terms(value)) or frozenset({""})


def normalize_value(text: str) -> str:
    return re.sub(r"[\W_]", "", text).lower()
