"""Search, import and purge time against baselines, plus RAM use and disk writes. Run on an idle machine."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from itertools import islice, product
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

import psutil

from benchmarks import data as datasets
from benchmarks.data import open_temporary_bank, parse_arguments, print_metrics, write_jsonl
from benchmarks.stores import STORE_SIZES, get_or_build_store, open_store_copy
from edge_arm import Assistant, MemoryBank
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.nlu.parser import parse_message

ROUND_COUNT = 3


def load_questions(data_directory):
    persona = [fact["question"] for fact in datasets.load_everyday_cases(data_directory)["persona"]["facts"]]
    return persona + [question for question, *_ in next(datasets.load_locomo(data_directory))[1][:80]]


def time_call(operation, *inputs):
    start_time = time.perf_counter()
    operation(*inputs)
    return time.perf_counter() - start_time


def measure_search(data_directory):
    for size in STORE_SIZES:
        path, start_time = get_or_build_store(data_directory, size), time.perf_counter()
        with MemoryBank.open(path) as bank:
            open_seconds = time.perf_counter() - start_time

            def run_baseline(query, bank=bank):
                with bank.services.index_manager.lock_index() as index:
                    index.vectors.find_nearest_slots(bank.services.searcher.embedding.embed_texts([query])[0], 100)

            durations = [
                (time_call(run_baseline, query), time_call(bank.search, query))
                for query in load_questions(data_directory) * 3
            ]
        baseline_ms, measured_ms = (1000 * fmean(column) for column in zip(*durations, strict=True))
        print_metrics(
            f"Search at {size:,}",
            ms=measured_ms,
            floor_ms=baseline_ms,
            ratio=measured_ms / baseline_ms,
            seconds_to_open=open_seconds,
        )


def measure_command(data_directory):
    """Measure the CPU time of each command as a process. Stores are interleaved to spread timing noise evenly."""
    commands = [("search", question) for question in load_questions(data_directory)[:7]] + [("due",), ("today",)] * 7
    with TemporaryDirectory() as directory:
        home_directories = {size: Path(directory, str(size)) for size in (0, *STORE_SIZES)}
        for size in STORE_SIZES:
            shutil.copytree(get_or_build_store(data_directory, size), home_directories[size] / "store")
        durations = defaultdict(list)
        for command_arguments, size in product(commands, home_directories):
            durations[command_arguments[0], size].append(
                _measure_command_cpu_seconds(home_directories[size], command_arguments)
            )
    for name, size in product(("search", "due", "today"), STORE_SIZES):
        measured_seconds, empty_store_seconds = median(durations[name, size]), median(durations[name, 0])
        print_metrics(
            f"edge-arm {name} at {size:,}",
            seconds=measured_seconds,
            on_an_empty_store=empty_store_seconds,
            ratio=measured_seconds / empty_store_seconds,
        )


def _measure_command_cpu_seconds(home_directory, command_arguments):
    start_times, env = os.times(), os.environ | {"EDGE_ARM_HOME": str(home_directory)}
    subprocess.run(
        [sys.executable, "-m", "edge_arm_tui", *command_arguments], env=env, check=True, stdout=subprocess.DEVNULL
    )
    end_times = os.times()
    return end_times.children_user + end_times.children_system - start_times.children_user - start_times.children_system


def measure_turn(data_directory):
    """Compare the duration of a turn without a chat model with the time to embed its message."""
    facts = datasets.load_everyday_cases(data_directory)["persona"]["facts"]
    script = [text for fact in facts for text in (fact["text"], fact["question"])]
    with (
        open_store_copy(get_or_build_store(data_directory, STORE_SIZES[0])) as bank,
        Assistant(bank, model="none") as assistant,
    ):
        durations = [
            (time_call(bank.services.searcher.embedding.embed_texts, [text]), time_call(list, assistant.turn(text)))
            for text in script
        ]
    baseline_ms, measured_ms = (1000 * fmean(column) for column in zip(*durations[4:], strict=True))
    print_metrics(
        f"A turn at {STORE_SIZES[0]:,}", ms=measured_ms, embedding_ms=baseline_ms, ratio=measured_ms / baseline_ms
    )
    print_metrics("RAM that the parser and the cross-encoder add", **run_in_subprocess("_measure_model_ram"))


def measure_organizer(data_directory):
    """Time organizer questions against a memory question, interleaved to spread timing noise evenly."""
    questions_by_name = {
        "memory": "Where is the spare key?",
        "total": "How much have I spent on coffee?",
        "agenda": "What's coming up?",
    }
    with (
        open_store_copy(get_or_build_store(data_directory, STORE_SIZES[-1])) as bank,
        Assistant(bank, model="none") as assistant,
    ):
        bank.remember("The spare key is under the green watering can.")
        durations = [
            {name: time_call(list, assistant.turn(text)) for name, text in questions_by_name.items()} for _ in range(9)
        ]
    medians = {name: median(row[name] for row in durations) for name in questions_by_name}
    print_metrics(
        "At 100,000, against a turn that answers from memory",
        **{question_name: duration / medians["memory"] for question_name, duration in medians.items()},
    )


def _measure_model_ram():
    with open_temporary_bank() as bank:
        bank.search("Where is the key?")
        initial_rss = psutil.Process().memory_info().rss
        CrossEncoder().score_answer("Where is the key?", parse_message("The key is in the shed.").text)
        return {"MiB": (psutil.Process().memory_info().rss - initial_rss) / 2**20}


def measure_importing(data_directory):
    """Compare import time with the time to embed the same texts in a single call."""
    chat = [message for message, _ in next(datasets.load_memora(data_directory, "monthly"))][:2000]
    documents = dict(islice(datasets.load_scifact(data_directory)[0].items(), 200))
    for name, operation in (
        ("Memora", lambda bank: bank.ingest(write_jsonl(bank.path.parent / "chat.jsonl", chat))),
        (
            "LoCoMo",
            lambda bank: bank.ingest(
                write_jsonl(bank.path.parent / "chat.jsonl", next(datasets.load_locomo(data_directory))[0])
            ),
        ),
        ("documents", lambda bank: datasets.ingest_documents(bank, documents)),
    ):
        speed_ratios = [_measure_relative_import_speed(operation) for _ in range(ROUND_COUNT)]
        print_metrics(
            f"Import of {name}, as a share of the bare speed", median=median(speed_ratios), least=min(speed_ratios)
        )


def _measure_relative_import_speed(operation):
    with open_temporary_bank() as bank:
        embedder, texts = bank.services.searcher.embedding.embedder, []
        original_embed = embedder.embed_texts
        embedder.embed_texts = lambda batch: texts.extend(batch) or original_embed(batch)
        import_seconds = time_call(operation, bank)
        del embedder.embed_texts
    return time_call(original_embed, texts) / import_seconds


def measure_scaling(data_directory):
    chat = [message for message, _ in next(datasets.load_memora(data_directory, "quarterly"))]
    with TemporaryDirectory() as directory:
        small_metrics, large_metrics = (
            run_in_subprocess(
                "_profile_import", write_jsonl(Path(directory, f"{message_count}.jsonl"), chat[:message_count])
            )
            for message_count in (500, 5_000)
        )
    print_metrics(
        "Ten times the input", **{f"{name} ratio": large_metrics[name] / small_metrics[name] for name in small_metrics}
    )


def measure_purge(data_directory):
    with open_store_copy(get_or_build_store(data_directory, STORE_SIZES[-1])) as bank:
        for target_kind, backup_count in (("id", 0), ("description", 0), ("id", 2)):
            durations, rewrite_durations = [], []
            for _ in range(ROUND_COUNT):
                start_time = time.process_time()
                bank.services.store.rewrite()
                rewrite_durations.append(time.process_time() - start_time)
                (secret,) = bank.remember("The code of my bicycle lock is 73-19-5.")
                shutil.rmtree(bank.stats().backup_folder, ignore_errors=True)
                for _ in range(backup_count):
                    bank.backup()
                start_time = time.process_time()
                receipt = bank.purge(secret.id if target_kind == "id" else "the code of my bicycle lock")
                durations.append(time.process_time() - start_time)
                assert (
                    receipt.verified
                    and receipt.ids == (secret.id,)
                    and receipt.places["backups"].before == backup_count
                )
            print_metrics(
                f"Purge by {target_kind} at {STORE_SIZES[-1]:,}, with {backup_count} backups",
                cpu_seconds=median(durations),
                to_a_bare_rewrite=median(durations) / median(rewrite_durations),
            )


def measure_memory(data_directory):
    for size, turn_count in zip(STORE_SIZES, (1000, 100), strict=True):
        print_metrics(
            f"RAM at {size:,}, no chat model",
            **run_in_subprocess(
                "_profile_turns", get_or_build_store(data_directory, size), data_directory, "none", turn_count
            ),
        )
    print_metrics(
        "RAM at 10,000, SmolLM2 360M",
        **run_in_subprocess(
            "_profile_turns", get_or_build_store(data_directory, STORE_SIZES[0]), data_directory, "smollm2-360m", 20
        ),
    )


def run_in_subprocess(function_name, *inputs):
    code = (
        f"import json, sys; from benchmarks import speed; "
        f"print(json.dumps(speed.{function_name}(*json.loads(sys.argv[1]))))"
    )
    serialized_inputs = json.dumps(inputs, default=str)
    return json.loads(
        subprocess.run([sys.executable, "-c", code, serialized_inputs], check=True, stdout=subprocess.PIPE).stdout
    )


def _get_peak_rss_mib():
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def _profile_import(path):
    with open_temporary_bank() as bank:
        return {"time": time_call(bank.ingest, path), "peak RAM": _get_peak_rss_mib()}


def _profile_turns(path, data_directory, model, turn_count):
    import edge_arm_tui.app  # noqa: F401  (Textual is part of the app's RAM)

    facts = datasets.load_everyday_cases(Path(data_directory))["persona"]["facts"]
    script = [text for fact in facts for text in (fact["text"], fact["question"])]
    process, rss_samples = psutil.Process(), []
    with open_store_copy(path) as bank, Assistant(bank, model=model) as assistant:
        list(assistant.turn("Good morning."))  # The first turn of a day also writes the backup.
        bytes_written = process.io_counters().write_chars
        for turn_index in range(turn_count):
            list(assistant.turn(script[turn_index % len(script)]))
            rss_samples.append(process.memory_info().rss / 2**20)
        bytes_written = process.io_counters().write_chars - bytes_written
    return {
        "peak MiB": _get_peak_rss_mib(),
        # RSS fluctuates with each checkpoint, so the maxima of two intervals are compared.
        "most MiB in the second fifth of the turns": max(rss_samples[turn_count // 5 : 2 * turn_count // 5]),
        "in the last fifth": max(rss_samples[4 * turn_count // 5 :]),
        "kB written a turn": bytes_written / turn_count / 1000,
    }


if __name__ == "__main__":
    benchmarks = {
        benchmark.__name__.removeprefix("measure_"): benchmark
        for benchmark in (
            measure_search,
            measure_command,
            measure_turn,
            measure_organizer,
            measure_importing,
            measure_scaling,
            measure_purge,
            measure_memory,
        )
    }
    options = parse_arguments(__doc__, *benchmarks)
    for name in options.only:
        benchmarks[name](options.data)
