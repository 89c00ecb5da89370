"""Render the templates in `templates/` with people, objects and values, so each hard negative has a known label."""

import json
import re
from typing import NamedTuple

from training.sources import TRAINING_DIRECTORY

FEMALE_NAMES, MALE_NAMES, SURNAMES = map(
    str.split,
    (
        """Amara Petra Noor Hana Ruth Tess Ingrid Meera Chloe Dot Fatima Yuki Siobhan Lena Carmen Wendy Abi Zara Gwen
        Nadia Rose June Faith Keira Marta Olga Thandi Jess Mabel Anjali Elsa Freda Imogen Kath Lucia Mina Nell Paula
        Shona Vera""",
        """Jonas Wei Diego Felix Omar Kofi Stan Raj Liam Anders Bruno Emeka Frank Hugo Ivan Jamal Kenji Len Malik Nigel
        Bill Mark Grant Otto Pavel Reece Tomasz Vic Wayne Yusuf Arjun Colm Des Ewan Gus Hamish Rob Sanjay Terry Zac""",
        "Abara Berg Costa Doyle Evans Fischer Gupta Hart Iqbal Jensen Khan Lowe Moreno Novak Okoro Pike Rao Tan",
    ),
)
RELATIONS_BY_PRONOUN = {
    "she": "sister|mum|daughter|aunt|niece|wife|girlfriend|gran|granddaughter|stepmum|mother-in-law",
    "he": "brother|dad|son|uncle|nephew|husband|boyfriend|grandad|grandson|stepson|father-in-law",
    "": "cousin|friend|mate|boss|neighbour|flatmate|colleague|partner|landlord|dentist|GP|optician|plumber|cleaner|"
    "accountant|tutor|carer|physio|hairdresser|solicitor|mechanic|manager|lodger|coach|childminder|electrician",
}
_VERB_FORMS_PATTERN = re.compile(r"<([^<>|]*)\|([^<>|]*)>")


class Subject(NamedTuple):
    nominative: str
    possessive: str
    name: str
    is_speaker: bool = False


SPEAKER_SUBJECT = Subject("I", "my", "user", is_speaker=True)


def load_attributes(name):
    return [
        json.loads(line)
        for line in (TRAINING_DIRECTORY / f"templates/{name}.jsonl").read_text("utf-8").splitlines()
        if line.strip()
    ]


def build_subject(name):
    return Subject(name, f"{name}'s", name.removeprefix("the "))


def sample_relation(rng, pronoun=""):
    return rng.choice(
        RELATIONS_BY_PRONOUN[rng.choice([pronoun, ""]) if pronoun else rng.choice(list(RELATIONS_BY_PRONOUN))].split(
            "|"
        )
    )


def sample_person(rng):
    first_name = rng.choice(FEMALE_NAMES + MALE_NAMES)
    names = [
        first_name,
        first_name,
        f"{first_name} {rng.choice(SURNAMES)}",
        f"my {sample_relation(rng)}",
        f"my {sample_relation(rng)}",
    ]
    return SPEAKER_SUBJECT if rng.random() < 0.4 else build_subject(rng.choice([*names, "User"]))


def sample_other_person(subject, rng):
    """Return a person other than `subject`, often with the same first name to create a hard negative."""
    first_name, _, surname = subject.nominative.partition(" ")
    if surname.istitle() and rng.random() < 0.5:
        return build_subject(
            f"{first_name} {rng.choice([candidate for candidate in SURNAMES if candidate != surname])}"
        )
    candidates = (sample_person(rng) for _ in range(99))
    return next(
        candidate
        for candidate in candidates
        if candidate.name.lower().split()[-1] not in subject.name.lower().split()
        and candidate.nominative.split()[0] != first_name.replace("my", "")
    )


def render_template(template, subject, value=""):
    text = _VERB_FORMS_PATTERN.sub(lambda verb: verb[2] if subject.is_speaker else verb[1], template)
    for placeholder, replacement in {
        "who": subject.nominative,
        "thing": subject.nominative,
        "whose": subject.possessive,
        "name": subject.name,
    }.items():
        text = text.replace(f"{{{placeholder}}}", replacement)
    return text.replace("{value}", str(value))


class Scenario:
    """A subject with one attribute, plus a second attribute and a second subject for negative examples."""

    def __init__(self, person_attributes, object_attributes, rng):
        self.rng = rng
        if rng.random() < 0.55:
            self.attribute, self.other_attribute = rng.sample(person_attributes, 2)
            self.subject = sample_person(rng)
            self.other_subject = sample_other_person(self.subject, rng)
        else:
            self.attribute = rng.choice(object_attributes)
            related_attributes = [
                candidate
                for candidate in object_attributes
                if candidate["kind"] == self.attribute["kind"] and candidate is not self.attribute
            ]
            self.other_attribute = rng.choice(related_attributes)
            self.subject, self.other_subject = map(build_subject, rng.sample(self.attribute["things"], 2))
        self.value, self.new_value = map(str, rng.sample(self.attribute["values"], 2))

    def render_text(self, *template_keys, value=None, other_attribute=False, other_subject=False):
        """Render a random template from `template_keys`, or return None if the attribute has no such template."""
        attribute = self.other_attribute if other_attribute else self.attribute
        if other_attribute:
            value = self.rng.choice(attribute["values"])
        templates = [template for template_key in template_keys for template in attribute.get(template_key, ())]
        subject = self.other_subject if other_subject else self.subject
        return render_template(self.rng.choice(templates), subject, value or self.value) if templates else None


def generate_scenarios(count, rng):
    person_attributes, object_attributes = load_attributes("people"), load_attributes("things")
    return (Scenario(person_attributes, object_attributes, rng) for _ in range(count))


def generate_supersession_pairs(scenario):
    """Yield (old statement, new statement, whether the new statement supersedes the old) tuples."""
    old_statement, new_value, is_single_valued = (
        scenario.render_text("says", "says", "news"),
        scenario.new_value,
        scenario.attribute["single"],
    )
    yield old_statement, scenario.render_text("news", value=new_value), is_single_valued
    yield scenario.rng.choice(
        [
            (old_statement, scenario.render_text("ends"), True),
            (old_statement, scenario.render_text("says", value=new_value), is_single_valued),
        ]
    )
    yield old_statement, scenario.render_text("says", "news", other_attribute=True), False
    yield scenario.rng.choice(
        [
            (old_statement, scenario.render_text("news", "says", value=new_value, other_subject=True), False),
            (old_statement, scenario.render_text("news", "ends", other_attribute=True), False),
            (old_statement, scenario.render_text("plans", value=new_value), False),
            (
                old_statement,
                scenario.render_text("says") if is_single_valued else scenario.render_text("ends", value=new_value),
                False,
            ),
        ]
    )


def generate_matching_pairs(scenario, *template_keys):
    """Yield (question or description, statement, value) tuples. The value is None if the statement does not match."""
    for _ in range(2):
        yield scenario.render_text(*template_keys), scenario.render_text("says", "news"), scenario.value
    yield scenario.render_text(*template_keys), scenario.render_text("says", "news", other_attribute=True), None
    yield scenario.render_text(*template_keys), scenario.render_text("says", "news", other_subject=True), None
