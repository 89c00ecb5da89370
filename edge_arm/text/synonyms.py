"""Synonym groups for personal attributes, which let "my employer" match "I work at Norvik"."""

from collections.abc import Iterable

from edge_arm.text.tokens import extract_terms

_ATTRIBUTE_WORDS = {
    "home": "live address home reside residence city town move relocate flat apartment house based hometown",
    "job": "work job employer employment employed career occupation profession company hired joined resign "
    "role promotion",
    "boss": "boss manager supervisor",
    "pay": "salary wage earn income",
    "partner": "married marriage marital husband wife spouse partner divorce single girlfriend boyfriend dating "
    "engaged relationship fiance fiancee widowed wedding",
    "vehicle": "car vehicle drive truck van motorbike suv",
    "commute": "commute cycle bus train",
    "diet": "diet dietary vegan vegetarian pescatarian meat eat keto",
    "pet": "pet dog cat puppy kitten rabbit hamster",
    "language": "language speak fluent",
    "phone": "phone mobile iphone android smartphone cell",
    "computer": "computer laptop os macos linux windows ubuntu",
    "medicine": "medication medicine meds prescription prescribed pill tablet dose mg mcg drug",
    "health": "health condition diagnosis diagnosed illness disease diabetes diabetic asthma medical",
    "allergy": "allergic intolerant intolerance rash",
    "doctor": "doctor gp dr physician",
    "birth": "birthday born birth age",
    "name": "surname maiden nickname",
    "school": "school study university college degree education student major",
    "bank": "bank banking",
    "secret": "password code pin passcode combination",
    "email": "email mail",
    "faith": "religion faith church mosque synagogue temple atheist",
    "politics": "political politics vote",
    "subscription": "subscription subscribe membership member tier",
    "internet": "internet wifi broadband router",
    "housing cost": "rent mortgage",
    "smoking": "smoke cigarette vape",
    "drink": "drink beverage coffee tea alcohol",
    "sport": "exercise sport workout gym fitness",
    "trip": "holiday vacation trip travel flight",
    "hobby": "hobby pastime",
}
_ATTRIBUTE_BY_TERM = {term: name for name, text in _ATTRIBUTE_WORDS.items() for term in extract_terms(text)}
_TERMS_BY_ATTRIBUTE = {
    name: frozenset(term for term in _ATTRIBUTE_BY_TERM if _ATTRIBUTE_BY_TERM[term] == name)
    for name in _ATTRIBUTE_WORDS
}

RELATIONSHIP_TERMS = frozenset(
    extract_terms("""
        mother father parents son daughter brother sister husband wife partner girlfriend boyfriend grandmother
        grandfather granddaughter grandson aunt uncle niece nephew cousin friend neighbor roommate flatmate housemate
        colleague coworker boss baby child twin eldest youngest ex dog cat law goddaughter godson stepson stepdaughter
    """)
)


def get_attribute(term: str) -> str | None:
    return _ATTRIBUTE_BY_TERM.get(term)


def extract_attributes(text: str) -> set[str]:
    return get_term_attributes(extract_terms(text))


def get_term_attributes(text_terms: Iterable[str]) -> set[str]:
    return {_ATTRIBUTE_BY_TERM[term] for term in text_terms if term in _ATTRIBUTE_BY_TERM}


def get_attribute_terms(attribute: str | None) -> frozenset[str]:
    return _TERMS_BY_ATTRIBUTE.get(attribute or "", frozenset())
