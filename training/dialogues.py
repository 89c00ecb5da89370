"""Generate annotated parser dialogues from the templates, which introduce and then refer to people and objects."""

import re

from training import templates
from training.templates import FEMALE_NAMES, MALE_NAMES, SURNAMES, Subject, render_template

INTRODUCTION_TEMPLATES = (
    "[who {role}] is called [who {name}={role}]",
    "[who {role}] is [who {name}={role}]",
    "[who {name}] is [who {role}={name}]",
    "[who {role}]'s name is [who {name}={role}]",
    "[who {role}], [who {name}={role}], {predicate}",
    "[who {role}] [who {name}={role}] {predicate}",
    "[who {role}] [who {name}={role}] {predicate}",
    "[who {name}] {predicate}",
    "[who {role}] {predicate}",
)
SUMMARY_REQUEST_TEMPLATES = (
    "tell me about {}|what do you know about {}|what have you got on {}|everything on {}|remind me about {}|"
    "what's the deal with {}|give me the lowdown on {}|what have I told you about {}|fill me in on {}"
)
PURGE_REQUEST_TEMPLATES = (
    "forget everything about {}|erase all you know of {}|delete anything to do with {}|wipe all mention of {}"
)


class PersonGenerator:
    def __init__(self, attributes, rng):
        self.attributes, self.rng, self.pronoun = attributes, rng, rng.choice(["she", "he"])
        first_name, surname = rng.choice(FEMALE_NAMES if self.pronoun == "she" else MALE_NAMES), rng.choice(SURNAMES)
        formal_name = f"{rng.choice(['Dr', 'Mrs' if self.pronoun == 'she' else 'Mr'])} {surname}"
        self.name = rng.choice([first_name, first_name, first_name, f"{first_name} {surname}", formal_name])
        self.role = f"{rng.choice(['my', 'my', 'my', 'our', 'the'])} {templates.sample_relation(rng, self.pronoun)}"

    def build_introduction(self):
        statement_templates = (self._sample_template("says") for _ in range(99))
        predicate = render_template(
            next(template for template in statement_templates if template.startswith("{who} ")),
            templates.build_subject(""),
            self._sample_value(),
        )
        template = self.rng.choice(INTRODUCTION_TEMPLATES)
        self.referent_text = self.name if "{name}" in template else self.role
        return "fact: " + template.format(role=self.role, name=self.name, predicate=predicate.strip())

    def build_pronoun_subject(self):
        possessive = "her" if self.pronoun == "she" else "his"
        return Subject(f"[ref {self.pronoun}={self.referent_text}]", f"[ref {possessive}={self.referent_text}]", "")

    def build_named_subject(self):
        return templates.build_subject(f"[who {self.referent_text}]")

    def build_clause(self, template_key, subject):
        template = self._sample_template(template_key)
        intent = {"asks": "ask" if self.attribute["single"] else "ask_all", "asked_before": "ask_past"}.get(
            template_key, "fact"
        )
        text = render_template(template, subject, self._sample_value())
        if self.rng.random() < 0.5:
            text = re.sub(r"\[ref (s?he|it)(=[^\]]+)\] is\b", self.rng.choice([r"[ref \1\2]'s", r"[ref \1s\2]"]), text)
        return f"{intent}: {text}"

    def _sample_template(self, template_key):
        self.attribute = self.rng.choice(self.attributes)
        usable_templates = [template for template in self.attribute.get(template_key, ()) if "{name}" not in template]
        return self.rng.choice(usable_templates) if usable_templates else self._sample_template(template_key)

    def _sample_value(self):
        value, name = self.rng.choice(self.attribute["values"]), self.attribute["name"].lower()
        is_secret = re.search(r"\b(?:pin|code|password|number|email|street)", name.replace("_", " "))
        return f"[secret {value}]" if is_secret else f"[amount {value}]" if str(value)[0] in "£$€" else value


class ObjectGenerator(PersonGenerator):
    def __init__(self, attributes, rng):
        object_kind = rng.choice(attributes)["kind"]
        self.attributes, self.rng = [attribute for attribute in attributes if attribute["kind"] == object_kind], rng
        self.referent_text = rng.choice(self.attributes[0]["things"])

    def build_introduction(self):
        return self.build_clause("says", self.build_named_subject())

    def build_pronoun_subject(self):
        return templates.build_subject(f"[ref {self.rng.choice(['it'] * 7 + ['that one'])}={self.referent_text}]")

    def build_named_subject(self):
        return templates.build_subject(f"[item {self.referent_text}]")


def generate_lines(count, rng):
    person_attributes = templates.load_attributes("people")
    object_attributes = [
        attribute for attribute in templates.load_attributes("things") if attribute["kind"] not in ("pet", "helper")
    ]
    for _ in range(count):
        first_entity, second_entity = (
            PersonGenerator(person_attributes, rng) if rng.random() < 0.65 else ObjectGenerator(object_attributes, rng)
            for _ in range(2)
        )
        turns = [first_entity.build_introduction()]
        if rng.random() < 0.5:
            turns.append(first_entity.build_clause("says", first_entity.build_pronoun_subject()))
        latest_entity = first_entity
        if rng.random() < 0.6 and not {*vars(first_entity).get("role", "a").split()[-1:]} & {
            *vars(second_entity).get("role", "b").split()
        }:
            turns.append(second_entity.build_introduction())
            # A pronoun skips a more recent entity with which it does not agree.
            has_same_pronoun = getattr(first_entity, "pronoun", "it") == getattr(second_entity, "pronoun", "it")
            is_first_name_only = (
                getattr(second_entity, "name", "") in FEMALE_NAMES + MALE_NAMES
                and second_entity.referent_text == second_entity.name
            )
            latest_entity = (
                first_entity
                if not has_same_pronoun
                and (is_first_name_only or type(first_entity) is not type(second_entity))
                and rng.random() < 0.2
                else second_entity
            )
        yield _join_turns([*turns, _build_last_turn(latest_entity, first_entity, person_attributes, rng)], rng)


def _build_last_turn(latest_entity, first_entity, person_attributes, rng):
    template_key, random_value = (
        rng.choice(["says", "says", "says", "news", "asks", "asks", "asked_before"]),
        rng.random(),
    )
    if random_value < 0.55:
        return latest_entity.build_clause(template_key, latest_entity.build_pronoun_subject())
    if random_value < 0.72:
        return first_entity.build_clause(template_key, first_entity.build_named_subject())
    if random_value < 0.9:
        return PersonGenerator(person_attributes, rng).build_clause(template_key, templates.SPEAKER_SUBJECT)
    intent, request_templates = rng.choice(
        [
            ("ask_about", SUMMARY_REQUEST_TEMPLATES),
            ("ask_about", SUMMARY_REQUEST_TEMPLATES),
            ("forget_about", PURGE_REQUEST_TEMPLATES),
        ]
    )
    return f"{intent}: {rng.choice(request_templates.split('|')).format(first_entity.build_named_subject().nominative)}"


def _join_turns(turns, rng):
    line = turns[0]
    for turn in turns[1:]:
        if turn.startswith("fact") and rng.random() < 0.2:
            line += rng.choice([", | fact: ", ". | fact: ", " | fact: and "]) + turn.removeprefix("fact: ")
        else:
            line += f" >> {turn}"
    return line
