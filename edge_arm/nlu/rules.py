"""Keyword heuristics for English. Replace them with training examples, and do not add new ones."""

import re
from collections.abc import Collection

from edge_arm.records import SHOPPING_LIST_NAME, TASK_LIST_NAME
from edge_arm.text.amounts import replace_number_words
from edge_arm.text.calendar_names import MONTH_PATTERN
from edge_arm.text.synonyms import RELATIONSHIP_TERMS
from edge_arm.text.tokens import build_word_set, compile_word_pattern, extract_terms, normalize_text, tokenize_words

# Pronouns and names

DETERMINERS = ("a", "an", "the", "my", "our", "s")
"""An entity span that consists of only one of these words is discarded."""
PERSONAL_PRONOUNS = ("he", "hes", "him", "his", "she", "shes", "her", "hers")
"""Pronouns that refer only to people."""
PLURAL_PRONOUNS = ("they", "theyre", "theyve", "them", "their")
CONJUNCTIONS = ("and", "&", "n")
SINGULAR_SELF_WORDS = ("i", "my")

# Questions

TIME_QUESTION_PATTERN = re.compile(r"^\W*(?:when|how long|(?:what|which) (?:day|date|month|year|time))")
REPLY_QUESTION_PATTERN = compile_word_pattern(
    r"(?:you|u|your|ur) (?:\w+ )?(?:suggest|recommend|say|said|told|advi|gave|give|wrote|answer)\w*"
)
"""Matches a question about the assistant's replies. Used by `search`, which does not run the parser."""
QUESTION_FRAMING_TERMS = frozenset(
    extract_terms("""
        say tell mention talk remember recall remind know happen name call kind type sort thing anything something
        please plan get go now currently
    """)
)
"""Terms that frame a question and are not its topic."""
DURATION_FRAMING_TERMS = set(
    extract_terms("long since last time hour day week month year old age ago till til left next birthday date")
)
"""Terms that frame a question about a duration."""

# Importance

CRITICAL_TOPIC_PATTERN = compile_word_pattern(r"""
    allerg\w+|anaphyla\w+|epipen|blood (?:group|type)|diagnos\w+|diabet\w+|asthma\w*|epilep\w+|co?eliac|pregnan\w+|
    pacemaker|surgery|medication|prescri\w+|\d+ ?(?:mg|mcg)|my (?:full |sur|last |first )?name|born|birthday|
    anniversary|passport|insurance|serial|password|passcode|pin|code|combination|account number|emergency
""")
IMPORTANT_ATTRIBUTES = {
    "home",
    "job",
    "partner",
    "medicine",
    "health",
    "allergy",
    "doctor",
    "pet",
    "vehicle",
    "diet",
    "bank",
    "faith",
}
TRANSIENT_REMARK_PATTERN = compile_word_pattern(
    "today|tonight|this (?:morning|afternoon|evening)|just (?:spent|grabbed|bought|had|picked)|spent"
)

# Secrets

PASSWORD_LABELS = frozenset(extract_terms("password passcode passphrase pw pwd passwd pin"))
CODE_LABELS = PASSWORD_LABELS | frozenset(
    extract_terms("""
        code combination id key token secret iban account card serial plate registration login username handle
        passport licence license policy reference ssn
    """)
)
VALUE_LABELS = CODE_LABELS | frozenset(extract_terms("number phone mobile address email postcode url"))
"""Labels of any value that an erasure removes from other texts."""

# The chat model's sentences

CLAIM_FRAMING_TERMS = QUESTION_FRAMING_TERMS | set(extract_terms("since given writing share following information"))
"""Terms of a generated sentence that do not require a source."""
NEGATIONS = build_word_set("no not never cannot cant dont doesnt isnt arent wont")

# Lists and the agenda

ENTRY_KIND_TERMS = set(extract_terms("reminder alarm appointment"))
"""Terms that specify the kind of an entry but do not identify the entry."""
AGENDA_FRAMING_TERMS = frozenset(extract_terms("appointment plan"))
LIST_CHOICE_FILLER_TERMS = frozenset(extract_terms("list one please"))
TIME_PREFIXES = ("every", "next", "til", "till")
"""Words that are included in a time span when they precede it."""
VERB_PARTICLES = ("out", "up", "off", "in", "it", "down")
"""Stop words that are retained at the end of an entry's label."""
LIST_SYNONYMS = {
    SHOPPING_LIST_NAME: set(extract_terms("shop grocery supermarket")),
    TASK_LIST_NAME: set(extract_terms("todo task chore job")),
}
YEARLY_EVENT_TERMS = set(extract_terms("birthday anniversary"))
OLD_TIME_MARKERS = ("not", "from", "of", "was")
"""Words that precede the previous time in a correction: "at 12, not 11", "instead of 3"."""

# Totals

UNIT_PRICE_PATTERN = compile_word_pattern("each(?! (?:day|week|month|year))")
NON_COUNT_NUMBER_PATTERN = compile_word_pattern(rf"\d+(?:[ap]m|st|nd|rd|th| {MONTH_PATTERN})|(?:19|20)\d\d(?! \w+s\b)")
"""Matches a number that is not a quantity: a time, an ordinal, a date or a year."""
TRANSACTION_TYPE_TERMS = set(
    extract_terms("sale purchase payment return refund debit credit card visa contactless pos dr cr af bij")
)
"""Transaction types in bank statements, which differ between a purchase and its refund."""
MONEY_FRAMING_TERMS = set(
    extract_terms("spend spent pay paid cost total money altogether far earn get got receive income come go")
)
AGGREGATE_FRAMING_TERMS = frozenset(
    extract_terms("many time average highest lowest biggest last latest since budget left")
)

# Column names of imported tables

OUTFLOW_COLUMN_PATTERN = compile_word_pattern(
    "debits?|paid out|money out|out|withdrawals?|withdrawn|outflow|expenses?|spent|soll|af"
)
INFLOW_COLUMN_PATTERN = compile_word_pattern("credits?|paid in|money in|in|deposits?|inflow|income|received|haben|bij")
MONEY_COLUMN_PATTERN = compile_word_pattern("amount|value|price|cost|total|sum|betrag|bedrag|montant|importe|umsatz")
AMBIGUOUS_MONEY_COLUMN_PATTERN = compile_word_pattern("(?<!paid )(?<!money )(?:in|out)|value|total|sum")
"""Matches column names that are also used for non-monetary columns."""
BALANCE_COLUMN_PATTERN = compile_word_pattern(r"bal|balance|saldo|solde")
IDENTIFIER_COLUMN_PATTERN = compile_word_pattern(
    "id|no|nr|number|ref|reference|code|account|card|che(?:ck|que)|phone|zip|year|iban|serial"
)
POSTING_DATE_COLUMN_PATTERN = compile_word_pattern(r"post\w*|value|valuta\w*|settle\w*|completed|end")
REPAYMENT_DESCRIPTION_PATTERN = compile_word_pattern(r"payment|refund|credit|return|thank you|cashback")
UNBOOKED_STATUS_PATTERN = re.compile("pending|reverted|declined|failed|(?:umsatz )?vorgemerkt")


# Text predicates


def is_description(name: str) -> bool:
    """Return whether `name` is a description, such as "my sister", rather than a proper name."""
    return (
        len(tokenize_words(name)) > len(extract_terms(name))
        or "'" in name
        or not RELATIONSHIP_TERMS.isdisjoint(extract_terms(name))
    )


def is_proper_name(name: str) -> bool:
    return not is_description(name)


def has_distinguishing_modifier(name: str) -> bool:
    """Return whether `name` has a modifier that denotes a different person: "my other sister", "my old boss"."""
    return _has_word(name, "other old ex former late")


def mentions_self(text: str) -> bool:
    return _has_word(normalize_text(text).replace("'", " "), "i im ive me")


def addresses_user(text: str) -> bool:
    return any(word.startswith("you") for word in tokenize_words(text))


def is_past_tense(text: str) -> bool:
    return _has_word(text, "was were did had")


def starts_on_date(text: str) -> bool:
    """Return whether `text` states a start date, as in "the rent is £950 from May"."""
    return _has_word(text, "from")


def is_for_current_period(text: str) -> bool:
    """Return whether `text` is limited to the current period, as in "I'm away this week"."""
    return _has_word(text, "this")


def starts_with_how(text: str) -> bool:
    return text.lower().startswith("how")


def asks_duration(text: str) -> bool:
    return "long" in extract_terms(text)


def asks_clock_time(text: str) -> bool:
    return _has_word(text, "time")


def asks_other_zone(text: str) -> bool:
    return _has_word(text, "in zone")


def asks_time_until(text: str) -> bool:
    return _has_word(text, "until till til left")


def asks_next_birthday(text: str) -> bool:
    return _has_word(text, "next")


def asks_how_many(text: str) -> bool:
    return _has_word(text, "many")


def asks_how_many_times(text: str) -> bool:
    return _has_word(text, "times")


def asks_since(text: str) -> bool:
    return _has_word(text, "since")


def mentions_list(text: str) -> bool:
    return "list" in extract_terms(text)


def mentions_budget(text: str) -> bool:
    return "budget" in extract_terms(text)


def mentions_refund(text: str) -> bool:
    return "refund" in extract_terms(text)


def is_weekly(text: str) -> bool:
    return _has_word(text, "week weekly")


def is_monthly(text: str) -> bool:
    return _has_word(text, "month monthly")


def is_task_list_name(name: str) -> bool:
    """Return whether `name` denotes the task list, as "to-do" and "things to do" do."""
    return _has_word(name, "do") and set(extract_terms(name)) <= {"list", "thing"}


def find_duration_units(text: str) -> set[str]:
    return {"hours", "days", "weeks", "months"}.intersection(tokenize_words(text))


def is_for_another_person(preceding_words: Collection[str]) -> bool:
    """Return whether a request is on behalf of the people that follow `preceding_words`.

    True for a present "for Ana", and False for dinner "with Ana".
    """
    return "for" in preceding_words and "with" not in preceding_words


def _has_word(text: str, alternatives: str) -> bool:
    return not set(alternatives.split()).isdisjoint(tokenize_words(text))


# Vetoes

_CODE_PATTERN = re.compile(r"`|\w://|(?<!\S)--?[A-Za-z]")
_NO_SPAN_QUESTION_PATTERN = re.compile(
    r"\W*(?:and |so )?(?:why|how (?:do|did|does|can|should|to)|is|are|"
    r"was|were|do|does|did|has|have|had|can|should|will|am)\b"
    r"(?! you\b)"
)
_QUANTITY_QUESTION_PATTERN = compile_word_pattern(r"how (?:much|many|old|tall|heavy|big|far)|what (?:dose|time)")
_NUMBER_WORD_PATTERN = compile_word_pattern(
    r"\w*\d\w*|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|\w+ty|half|hundred|thousand|noon"
)
_LABELLED_NUMBER_PATTERN = re.compile(r"\W*([^\W\d]+) ?#?(\d+)\b")
_COURSE_PATTERN = re.compile(r"\b(?:a day|daily|nightly) for (?:the next )?(\w+) (day|week)s?\b")


def contains_code(text: str) -> bool:
    """Return whether `text` has a backtick, a URL or a command-line option."""
    return bool(_CODE_PATTERN.search(text))


def fits_answer_type(question: str, value: str) -> bool:
    """Return False for a yes/no, "why" or "how to" question, and if `value` is not of the type that is asked for."""
    question = normalize_text(question)
    if _QUANTITY_QUESTION_PATTERN.search(question):
        return bool(_NUMBER_WORD_PATTERN.search(normalize_text(value)))
    if question.startswith(("who ", "whos ", "who's ")):
        return not any(map(str.isdigit, value))
    return not _NO_SPAN_QUESTION_PATTERN.match(question)


def are_different_log_entries(old_text: str, new_text: str) -> bool:
    """Return whether both texts start with one label and different numbers, as "run 14" and "run 16" do."""
    old_match, new_match = (_LABELLED_NUMBER_PATTERN.match(normalize_text(text)) for text in (old_text, new_text))
    has_body = all(len(tokenize_words(text)) > 3 for text in (old_text, new_text))
    return bool(old_match and new_match and has_body and old_match[1] == new_match[1] and old_match[2] != new_match[2])


def parse_course_days(text: str) -> int | None:
    """Return the length in days of a course such as "twice a day for ten days", or None."""
    match = _COURSE_PATTERN.search(replace_number_words(normalize_text(text)).replace(" for a ", " for 1 "))
    return (
        int(match[1]) * (7 if match[2] == "week" else 1)
        if match and match[1].isdecimal() and len(match[1]) < 4
        else None
    )
