"""ARM: memory strength increases with use and decays without use. Decay is computed lazily on read."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_arm.errors import InputError

SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class DecayProfile:
    threshold: float = 3
    """θ: the use count at which a memory counts as remembered and α no longer applies."""
    grace: float = 5
    """γ: the number of idle steps before α applies. A step is a day on which the assistant was used."""
    alpha: float = 0.95
    first_strength: float = 0.3
    first_stability: float = 7
    max_stability: float = 365
    spacing_days: float = 7
    spacing_gain: float = 1.1
    consolidate_strength: float = 0.8
    consolidate_days: float = 5
    promotions_per_day: float = 20
    prune_below: float = 0.05
    expires: float = 0
    """If 1, decayed memories are deleted even when the store is within its budget."""

    @property
    def fading_below(self) -> float:
        return self.first_strength / 2

    def adjusted(self, values: dict[str, float]) -> DecayProfile:
        names = [field.name for field in fields(self)]
        for name, value in values.items():
            if name not in names:
                raise InputError(f"There is no parameter called {name!r}. Choose from: {', '.join(names)}.")
            low, high = _PARAMETER_RANGES.get(name, (0, 100_000))
            if not isinstance(value, int | float) or not low <= value <= high:
                raise InputError(f"{name} cannot be {value}. Choose a value from {low} to {high}.")
        return replace(self, **values)


_PARAMETER_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("alpha", "first_strength", "consolidate_strength", "prune_below", "expires"), (0, 1)),
    **dict.fromkeys(("first_stability", "max_stability"), (0.1, 100_000)),
    "spacing_gain": (1, 10),
}

PROFILES = {
    "conservative": DecayProfile(threshold=2, grace=10, alpha=0.99, first_stability=21, consolidate_days=3),
    "balanced": DecayProfile(),
    "aggressive": DecayProfile(threshold=5, grace=3, alpha=0.9, first_stability=5, promotions_per_day=10, expires=1),
}


class Trace(NamedTuple):
    """The decay state of a memory immediately after its last use."""

    at: int
    step: int
    strength: float
    stability: float
    uses: int = 0
    days: int = 0
    """Number of distinct days with a use."""
    spaced: int = 0
    consolidated: bool = False


def create_trace(now: int, step: int, profile: DecayProfile) -> Trace:
    return Trace(now, step, profile.first_strength, profile.first_stability)


def compute_retention(elapsed_days: float, stability: float) -> float:
    """Return exp(-`elapsed_days` / `stability`). A negative `elapsed_days`, from clock skew, counts as 0."""
    return math.exp(-max(elapsed_days, 0) / stability)


def is_remembered(trace: Trace, profile: DecayProfile) -> bool:
    return trace.consolidated or trace.uses >= profile.threshold


def compute_strength(trace: Trace, now: float, step: int, profile: DecayProfile) -> float:
    value = trace.strength * compute_retention((now - trace.at) / SECONDS_PER_DAY, trace.stability)
    if not is_remembered(trace, profile):
        value *= profile.alpha ** max(step - trace.step - profile.grace, 0)
    return value


def compute_strengths(
    traces: Mapping[str, NDArray[Any]], now: float, step: int, profile: DecayProfile
) -> NDArray[np.float64]:
    """Vectorized `compute_strength`. `traces` maps each required `Trace` field name to an array."""
    elapsed_days = np.maximum(now - traces["at"], 0) / SECONDS_PER_DAY
    remembered_mask = traces["consolidated"] | (traces["uses"] >= profile.threshold)
    idle_steps = np.where(remembered_mask, 0, np.maximum(step - traces["step"] - profile.grace, 0))
    return np.asarray(traces["strength"] * np.exp(-elapsed_days / traces["stability"]) * profile.alpha**idle_steps)


def record_use(trace: Trace, rank: int, now: int, step: int, profile: DecayProfile) -> Trace:
    """Return `trace` updated for a contribution to an answer at the 1-based `rank`."""
    is_spaced_use = now - trace.at > profile.spacing_days * SECONDS_PER_DAY
    return Trace(
        # Never decrease `at`, or a use after a clock rollback would inflate the age.
        at=max(now, trace.at),
        step=step,
        strength=round(min(compute_strength(trace, now, step, profile) + 1 / (rank + 1), 1), 4),
        stability=round(
            min(trace.stability * (profile.spacing_gain if is_spaced_use else 1), profile.max_stability), 4
        ),
        uses=trace.uses + 1,
        days=trace.days + (not trace.uses or step != trace.step),
        spaced=trace.spaced + is_spaced_use,
        consolidated=trace.consolidated,
    )


def should_consolidate(trace: Trace, profile: DecayProfile) -> bool:
    """Return whether `trace` qualifies for consolidation.

    Distinct days are counted instead of conversations, so a burst of uses on one day does not qualify. Spaced uses also
    qualify, because monthly use never reaches the strength threshold.
    """
    is_frequently_used = trace.strength > profile.consolidate_strength and trace.days > profile.consolidate_days
    return not trace.consolidated and (is_frequently_used or trace.spaced >= max(profile.consolidate_days, 1))


def consolidate_trace(trace: Trace, profile: DecayProfile) -> Trace:
    return trace._replace(stability=profile.max_stability, consolidated=True)


def has_decayed(trace: Trace, now: float, step: int, profile: DecayProfile) -> bool:
    is_past_grace = now - trace.at > profile.grace * SECONDS_PER_DAY
    return (
        is_past_grace and not trace.consolidated and compute_strength(trace, now, step, profile) < profile.prune_below
    )
