"""Retrain the parser and cross-encoder deltas and the recall adapter with fixed seeds. Needs the `train` extra."""

import argparse
from pathlib import Path

from training import adapter, calibration, cross_encoder
from training import parser as parser_training

TRAINING_MODULES = {
    "parser": parser_training,
    "cross_encoder": cross_encoder,
    "adapter": adapter,
    "calibration": calibration,
}

parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
parser.add_argument("data", type=Path, help="the directory of the public data sets")
parser.add_argument("--only", nargs="+", choices=TRAINING_MODULES, default=TRAINING_MODULES)
options = parser.parse_args()
for name in options.only:
    TRAINING_MODULES[name].main(options.data)
