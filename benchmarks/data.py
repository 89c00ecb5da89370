"""Load the external data sets and import them into temporary stores."""

import argparse
import json
import re
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.overlap import check_no_training_overlap
from edge_arm import MemoryBank

CASES_DIRECTORY = Path(__file__).with_name("cases")
START_TIME = datetime(2025, 1, 6, 9, tzinfo=UTC)


class Clock:
    def __init__(self, now=START_TIME):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, **delta):
        self.now += timedelta(**delta)


def parse_arguments(description, *benchmark_names):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory of data sets")
    if benchmark_names:
        parser.add_argument("--only", nargs="+", choices=benchmark_names, default=benchmark_names)
    return parser.parse_args()


@contextmanager
def open_temporary_bank(messages=(), **options):
    with tempfile.TemporaryDirectory() as directory, MemoryBank.open(Path(directory, "store"), **options) as bank:
        if messages:
            bank.ingest(write_jsonl(Path(directory, "messages.jsonl"), messages))
        yield bank


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def load_everyday_cases(data_directory):
    cases = json.loads((data_directory / "everyday/everyday.json").read_text())
    persona = cases["persona"]
    check_no_training_overlap(case["text"] for case in cases["capture"])
    check_no_training_overlap(pair[side] for pair in cases["changes"] for side in ("old", "new"))
    check_no_training_overlap(fact[field_name] for fact in persona["facts"] for field_name in ("text", "question"))
    check_no_training_overlap([*persona["unanswerable"], *persona["smalltalk"]])
    return cases


def load_locomo(data_directory):
    """Yield each dialogue's messages and its questions of categories 1 to 4, with evidence turn ids and answers."""
    for dialogue in json.loads(next((data_directory / "locomo").glob("*.json")).read_text()):
        sessions, messages = dialogue["conversation"], []
        for name, turns in sessions.items():
            if re.fullmatch(r"session_\d+", name):
                timestamp = datetime.strptime(sessions[f"{name}_date_time"], "%I:%M %p on %d %B, %Y").replace(
                    tzinfo=UTC
                )
                session_fields = {"at": timestamp.isoformat(), "conversation": name}
                messages += [
                    {"text": turn["text"], "speaker": turn["speaker"], "ref": turn["dia_id"]} | session_fields
                    for turn in turns
                ]
        questions = [
            (qa_pair["question"], evidence, str(qa_pair.get("answer")))
            for qa_pair in dialogue["qa"]
            if qa_pair["category"] < 5 and (evidence := set(re.findall(r"D\d+:\d+", " ".join(qa_pair["evidence"]))))
        ]
        yield messages, questions


def load_memora(data_directory, period):
    """Yield each persona's messages, each paired with whether it is labelled as worth remembering."""
    for path in sorted((data_directory / "memora" / period).glob("*/sessions.jsonl")):
        yield [
            (
                {
                    "text": turn["message"],
                    "role": "user" if turn["speaker"] == "user_agent" else "assistant",
                    "at": datetime.fromisoformat(session["date"]).replace(hour=9, tzinfo=UTC).isoformat(),
                    "conversation": str(session["session_id"]),
                    "ref": f"{session['session_id']}:{i}",
                },
                turn["speaker"] == "user_agent" and bool(turn.get("share_memory")),
            )
            for session in read_jsonl(path)
            for i, turn in enumerate(session["conversation"])
            if turn["message"].strip()
        ]


def load_hotpot(data_directory):
    """Return the documents by name, and the questions with the names of their supporting documents."""
    corpus = json.loads((data_directory / "hotpotqa/hotpotqa_train_corpus.json").read_text())
    names = {title: f"d{i}" for i, title in enumerate(corpus)}
    documents = {names[title]: f"{title}\n{''.join(sentences)}" for title, sentences in corpus.items()}
    questions = json.loads((data_directory / "hotpotqa/hotpotqa_train.json").read_text())
    return documents, [
        (question["question"], {names[title] for title, _ in question["supporting_facts"]}) for question in questions
    ]


def load_scifact(data_directory):
    """Return the documents by name, then the training and test claims with their relevant document ids."""
    documents = {
        row["_id"]: f"{row['title']}\n{row['text']}" for row in read_jsonl(data_directory / "scifact/corpus.jsonl")
    }
    claims = {row["_id"]: row["text"] for row in read_jsonl(data_directory / "scifact/queries.jsonl")}

    def load_split(name):
        relevant_ids = defaultdict(set)
        for line in (data_directory / f"scifact/qrels/{name}.tsv").read_text().splitlines()[1:]:
            claim, document, _ = line.split("\t")
            relevant_ids[claim].add(document)
        return [(claims[claim], document_ids) for claim, document_ids in relevant_ids.items()]

    return documents, load_split("train"), load_split("test")


def ingest_documents(bank, documents):
    directory = bank.path.parent / "documents"
    directory.mkdir(exist_ok=True)
    for name, text in documents.items():
        (directory / f"{name}.txt").write_text(text)
    bank.ingest(directory)


def get_source_name(memory):
    return Path(memory.ref).stem if memory.kind == "passage" else memory.ref


def search_source_names(bank, query, count):
    """Return the names of the first `count` distinct messages or documents in the results for `query`."""
    return list(dict.fromkeys(get_source_name(hit.memory) for hit in bank.search(query, 4 * count)))[:count]


def group_ids_by_source(bank):
    ids = defaultdict(list)
    for memory in bank.browse(status="active"):
        ids[get_source_name(memory)].append(memory.id)
    return ids


def print_metrics(name, **metrics):
    formatted_metrics = (
        f"{key.replace('_', ' ')} {f'{value:.3f}' if isinstance(value, float) else value}"
        for key, value in metrics.items()
    )
    print(f"{name}: {', '.join(formatted_metrics)}", flush=True)
