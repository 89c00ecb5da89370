"""Eviction order: by tier, then by value per byte."""

import math
import sys
from enum import IntEnum

UPCOMING_IMPORTANCE_BONUS = 0.15
"""Added to the importance of a memory that refers to a future date."""
MIN_VITAL_IMPORTANCE = 0.68
"""Without `UPCOMING_IMPORTANCE_BONUS`, only facts about health, identity or secrets reach this importance."""
WEIGHTS = {"strength": 1.0, "log_decay_scale": 30.0}
"""Fitted by benchmarks/strength.py. The strength term is halved at a strength of exp(-WEIGHTS["log_decay_scale"])."""


class Tier(IntEnum):
    """Eviction tiers. The values are persisted in the log. Explicitly kept memories have no tier.

    Such memories are never evicted.
    """

    RETIRED = 0
    """A released memory, or a superseded memory from an import."""
    REPLY = 1
    PASSAGE = 2
    EPISODE = 3
    FACT = 4
    CONSOLIDATED = 5
    IMPORTED = 6
    HISTORY = 7
    VITAL = 8
    IMPORTED_RECORD = 9
    """An imported contact, transaction, open task or upcoming event."""


TIER_ORDER = (
    *(Tier.RETIRED, Tier.REPLY, Tier.IMPORTED, Tier.HISTORY),
    *(Tier.PASSAGE, Tier.EPISODE, Tier.IMPORTED_RECORD, Tier.FACT, Tier.CONSOLIDATED, Tier.VITAL),
)
"""Tiers in eviction order. The first tier is evicted first."""


def compute_value_per_byte(importance: float, strength: float, age_days: float, size_bytes: int) -> float:
    """Return the retention value per byte of a memory.

    `strength` is on a logarithmic scale, because almost all eviction candidates have decayed to near zero.
    """
    log_decay = -math.log(max(strength, sys.float_info.min))
    recency = 1 / (1 + max(age_days, 0) / 180)
    value = importance + WEIGHTS["strength"] / (1 + log_decay / WEIGHTS["log_decay_scale"]) + 0.1 * recency
    # The vector dominates the size of a short memory, so the size floor prevents small length differences from
    # outweighing importance.
    return (value + 0.1) / max(size_bytes, 900)
