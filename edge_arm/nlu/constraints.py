"""Classify a statement about any person as a constraint, such as an allergy or a medication."""

from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.text.annotated_text import AnnotatedText

POSSIBLE_CONSTRAINT_LOGIT = -1.0
"""Logit above which a statement is protected as a possible constraint. Above 0 it is classified as one."""
_MAX_SUBJECT_OFFSET = 24


def compute_constraint_logit(cross_encoder: CrossEncoder, annotated_text: AnnotatedText) -> float:
    """Return the logit that `annotated_text` is a constraint.

    The cross-encoder is most accurate in the first person, so "my son Tom can't…" is also scored as "I can't…".
    """
    entities = (entity for clause in annotated_text.parsed_clauses[:1] for entity in clause.entities)
    subjects = [entity for entity in entities if entity.kind in ("who", "ref") and entity.start < _MAX_SUBJECT_OFFSET]
    return max(
        map(
            cross_encoder.score_constraint,
            {
                annotated_text.resolve_references(),
                *(f"I{annotated_text.text[entity.end :]}" for entity in subjects[-1:]),
            },
        )
    )
