"""Compare edge-arm with mem0ai, mempalace and pylethe on LoCoMo, each on one core. Run on an idle machine."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

from benchmarks.data import load_locomo, print_metrics
from edge_arm.text.tokens import STOP_WORDS

SYSTEM_NAMES = ("edge_arm", "pylethe", "mempalace", "mem0ai")
ROUND_COUNT, TIMED_QUERY_COUNT = 3, 30
OFFLINE_ENVIRONMENT = {
    "MEM0_TELEMETRY": "False",
    "ANONYMIZED_TELEMETRY": "False",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
}


def run_adapter(interpreter, name, store, model_directory, operation, inputs):
    home_environment = {} if name == "edge_arm" else {"HOME": str(store.parent)}
    process = subprocess.run(
        [
            interpreter,
            "-P",
            Path(__file__).with_name("peer_adapters.py"),
            name,
            store,
            model_directory,
            operation,
            str(time.time()),
        ],
        input=json.dumps(inputs).encode(),
        stdout=subprocess.PIPE,
        env=os.environ | OFFLINE_ENVIRONMENT | home_environment,
        check=True,
    )
    return json.loads(process.stdout.splitlines()[-1])


def measure_systems(interpreters, data_directory, model_directory):
    """Measure each system in `interpreters`. The systems are interleaved to spread timing noise evenly."""
    quality_samples, timing_samples = (defaultdict(lambda: defaultdict(list)) for _ in range(2))
    for messages, questions in load_locomo(data_directory):
        queries = [question for question, *_ in questions]
        with TemporaryDirectory() as directory:
            stores = {name: Path(directory, name, "store") for name in interpreters}
            for name, store in stores.items():
                store.mkdir(parents=True)
                run_adapter(interpreters[name], name, store, model_directory, "add", messages)
                size = sum(path.stat().st_size for path in store.rglob("*") if path.is_file())
                result = run_adapter(interpreters[name], name, store, model_directory, "search", queries)
                for result_refs, (_, evidence_refs, _) in zip(result["found"], questions, strict=True):
                    quality_samples[name]["recall_at_10"].append(
                        len(evidence_refs.intersection(result_refs)) / len(evidence_refs)
                    )
                quality_samples[name]["bytes_a_turn"].append(size / len(messages))
                quality_samples[name]["peak_MiB"].append(result["peak_MiB"])
            for round_index, name in product(range(ROUND_COUNT), stores):
                result = run_adapter(
                    interpreters[name],
                    name,
                    stores[name],
                    model_directory,
                    "search",
                    queries[round_index::ROUND_COUNT][:TIMED_QUERY_COUNT],
                )
                for key in ("query_cpu_ms", "cold_start_s"):
                    timing_samples[name][key].append(result[key])
    for name in interpreters:
        metrics = {key: fmean(values) for key, values in quality_samples[name].items()}
        print_metrics(name, **metrics, **{key: median(values) for key, values in timing_samples[name].items()})


def main(options):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with TemporaryDirectory() as model_directory:
        for path in (*options.model.iterdir(), options.model / "onnx/model.onnx"):
            Path(model_directory, path.name).symlink_to(path.resolve())
        Path(model_directory, "english.txt").write_text("\n".join(STOP_WORDS))  # For mem0's BM25.
        interpreters = {name: sys.executable if name == "edge_arm" else options.python for name in options.only}
        measure_systems(interpreters, options.data, model_directory)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of data sets")
    parser.add_argument("python", help="the interpreter of a virtual environment with the three peers and fastembed")
    parser.add_argument("model", type=Path, help="a copy of Xenova/all-MiniLM-L6-v2 with onnx/model.onnx")
    parser.add_argument("--only", nargs="+", choices=SYSTEM_NAMES, default=SYSTEM_NAMES)
    main(parser.parse_args())
