"""Generate pairs from `subjects/`. A subject's attributes are independent, and each answers only its own question."""

from edge_arm.nlu.labels import ANSWER_TASK, SUPERSESSION_TASK
from training.sources import read_jsonl_files


def generate_pairs(subject_count, rng):
    """Yield (task, first text, second text, label, answer text) tuples for `subject_count` random subjects."""
    subject_types = read_jsonl_files("subjects/*.jsonl")
    for _ in range(subject_count):
        yield from _generate_subject_pairs(rng.choice(subject_types), rng)


def _generate_subject_pairs(subject_type, rng):
    name, other_name = rng.sample(subject_type["names"], 2)
    attribute, *other_attributes = rng.sample(subject_type["attributes"], 4)
    value, new_value = rng.sample(attribute["values"], 2)

    def render_text(attribute_spec, template_key, subject=name, value=None):
        text = (
            rng.choice(attribute_spec[template_key])
            .replace("{s}", subject)
            .replace("{v}", value or rng.choice(attribute_spec["values"]))
        )
        return text[0].upper() + text[1:] + ("." if template_key != "asks" and rng.random() < 0.7 else "")

    old_statement, question = render_text(attribute, "says", value=value), render_text(attribute, "asks")
    yield SUPERSESSION_TASK, render_text(attribute, "changes", value=new_value), old_statement, True, ""
    yield SUPERSESSION_TASK, render_text(other_attributes[0], "says"), old_statement, False, ""
    yield SUPERSESSION_TASK, render_text(other_attributes[1], rng.choice(["says", "changes"])), old_statement, False, ""
    if rng.random() < 0.5:
        yield SUPERSESSION_TASK, render_text(attribute, "says", value=new_value), old_statement, True, ""
    if rng.random() < 0.6:
        yield (
            SUPERSESSION_TASK,
            render_text(attribute, rng.choice(["says", "changes"]), other_name),
            old_statement,
            False,
            "",
        )
    yield (
        ANSWER_TASK,
        question,
        render_text(attribute, "changes", value=value) if rng.random() < 0.15 else old_statement,
        True,
        value,
    )
    yield ANSWER_TASK, question, render_text(other_attributes[2], "says"), False, ""
    if rng.random() < 0.5:
        yield ANSWER_TASK, question, render_text(attribute, "says", other_name), False, ""
