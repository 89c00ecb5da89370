"""The importance score of a statement. Higher scores are evicted later."""

from edge_arm.nlu import rules
from edge_arm.scoring.eviction_priority import UPCOMING_IMPORTANCE_BONUS
from edge_arm.text.synonyms import RELATIONSHIP_TERMS, get_term_attributes
from edge_arm.text.tokens import extract_terms, normalize_for_matching


def compute_importance(
    text: str, fact_probability: float, *, is_explicit: bool, is_upcoming: bool, is_vital: bool = False
) -> float:
    """Return the importance of `text`, from 0 to 1.

    Health, identity, secrets, explicit memories and upcoming events score high. Pass `is_vital` if a model classified
    the statement as vital, regardless of its terms.
    """
    normalized_text, text_terms = normalize_for_matching(text), extract_terms(text)
    is_personal = bool(
        rules.IMPORTANT_ATTRIBUTES & get_term_attributes(text_terms)
    ) or not RELATIONSHIP_TERMS.isdisjoint(text_terms)
    bonus = (
        0.25 * (is_vital or bool(rules.CRITICAL_TOPIC_PATTERN.search(normalized_text)))
        + 0.1 * is_personal
        + 0.3 * is_explicit
        + UPCOMING_IMPORTANCE_BONUS * is_upcoming
    )
    length_bonus = 0.1 * min(len(text_terms), 8) / 8
    return round(
        min(
            max(
                0.45 * fact_probability
                + length_bonus
                + bonus
                - 0.12 * bool(rules.TRANSIENT_REMARK_PATTERN.search(normalized_text)),
                0,
            ),
            1,
        ),
        2,
    )
