"""Map model scores to calibrated probabilities. `training.calibration` fits the weights and the thresholds."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Literal

import msgspec

from edge_arm.scoring.gam_rag import to_probability

Decision = Literal["answer", "short_answer", "supersession"]
CALIBRATION_FILE = files("edge_arm_models").joinpath("deltas/calibration.json")
LIKELY_PROBABILITY = 0.5


class Calibration(msgspec.Struct, frozen=True):
    """A logistic regression over named features."""

    weights: dict[str, float]
    bias: float
    threshold: float
    """The lowest probability at which the decision reached its target precision on the validation stores."""

    def compute_probability(self, features: Mapping[str, float]) -> float:
        return to_probability(self.bias + sum(weight * features[name] for name, weight in self.weights.items()))


@cache
def get_calibration(decision: Decision) -> Calibration:
    return msgspec.json.decode(CALIBRATION_FILE.read_bytes(), type=dict[str, Calibration])[decision]
