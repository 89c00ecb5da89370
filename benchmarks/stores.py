"""Large stores for timing benchmarks. Building them takes about 15 minutes, so they are cached between runs."""

import random
import shutil
import sys
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from benchmarks import data as datasets
from benchmarks.data import write_jsonl
from edge_arm import MemoryBank
from edge_arm.relations import history
from edge_arm.relations.entry_updates import FINISHED_DAY
from edge_arm.scoring.strength import SECONDS_PER_DAY
from edge_arm.storage.rows import MemoryRow, MessageRow
from edge_arm.text.sentences import split_sentences

STORE_SIZES = (10_000, 100_000)
CACHE_DIRECTORY = Path(gettempdir(), "edge-arm-benchmarks")
_BATCH_SIZE = 2000
_YEAR_DAYS = 364
"""Exactly 52 weeks, so that backdating preserves the weekday."""


def get_or_build_store(data_directory, size):
    """Return the path of the cached store with `size` memories, building it if needed.

    The smallest store is imported. The larger one replicates its rows, because parsing that many sentences would take
    hours.
    """
    path, staging_path = CACHE_DIRECTORY / str(size), CACHE_DIRECTORY / "draft"
    if not path.exists():
        base_store_path = get_or_build_store(data_directory, STORE_SIZES[0]) if size > STORE_SIZES[0] else None
        shutil.rmtree(staging_path, ignore_errors=True)
        with MemoryBank.open(
            shutil.copytree(base_store_path, staging_path) if base_store_path else staging_path, budget="1GB"
        ) as bank:
            if base_store_path:
                _replicate_rows(bank.services.store, size // STORE_SIZES[0])
            else:
                _import_messages(bank, _generate_messages(data_directory), size)
        staging_path.rename(path)
    with MemoryBank.open(path) as bank:  # Upgrade a store cached by an earlier version.
        bank.consolidate()
    return path


@contextmanager
def open_store_copy(path):
    with TemporaryDirectory() as directory, MemoryBank.open(shutil.copytree(path, Path(directory, "store"))) as bank:
        yield bank


def _generate_messages(data_directory):
    """Return the distinct sentences of the chats and abstracts, shuffled, as user messages."""
    texts = [
        chat_message["text"]
        for period in ("monthly", "quarterly")
        for chat in datasets.load_memora(data_directory, period)
        for chat_message, _ in chat
    ]
    texts += [*datasets.load_scifact(data_directory)[0].values(), *datasets.load_hotpot(data_directory)[0].values()]
    texts += [message["text"] for messages, _ in datasets.load_locomo(data_directory) for message in messages]
    sentences = sorted({sentence for text in texts for sentence in split_sentences(text) if len(sentence) < 300})
    random.Random(0).shuffle(sentences)
    return ({"text": text, "conversation": str(i // 20)} for i, text in enumerate(sentences))


def _import_messages(bank, messages, size):
    with TemporaryDirectory() as directory:
        while (missing_count := size - bank.stats().memories) > 0:
            if not (chunk := list(islice(messages, missing_count + 50))):
                sys.exit(f"The data sets are short by {missing_count} sentences.")
            bank.ingest(write_jsonl(Path(directory, f"{missing_count}.jsonl"), chunk))


def _replicate_rows(store, copy_count):
    """Replicate the rows of `store` to `copy_count` copies, each dated one year before the previous copy."""
    memories, messages = store.load_vectors(store.get_rows(MemoryRow)), store.get_rows(MessageRow)
    for copy_index in range(1, copy_count):
        id_map, message_id_offset = (
            {row.id: row.id + copy_index * memories[-1].id for row in memories},
            copy_index * messages[-1].id,
        )
        rows = [
            replace(
                _backdate_row(row, copy_index), id=row.id + message_id_offset, fingerprint=row.fingerprint + copy_index
            )
            for row in messages
        ]
        for row in memories:
            copy = replace(_backdate_row(row, copy_index), id=id_map[row.id], message=row.message + message_id_offset)
            rows.append(history.remap_links(_backdate_entries(copy, copy_index), id_map))
        for start in range(0, len(rows), _BATCH_SIZE):
            with store.transaction() as batch:
                batch.add_rows(*rows[start : start + _BATCH_SIZE])
                store.commit(batch)
    store.rewrite()


def _backdate_row(row, years):
    return replace(row, at=row.at - years * _YEAR_DAYS * SECONDS_PER_DAY, conversation=f"{years} {row.conversation}")


def _backdate_entries(row, years):
    def backdate_day(day):
        return day - years * _YEAR_DAYS if day > FINISHED_DAY else day

    def backdate_spans(clause):
        return tuple(span._replace(last_day=backdate_day(span.last_day)) for span in clause.entry_spans)

    return replace(
        row,
        fingerprints=tuple(fingerprint + years for fingerprint in row.fingerprints),
        date_range=row.date_range and tuple(map(backdate_day, row.date_range)),
        clauses=tuple(clause._replace(entry_spans=backdate_spans(clause)) for clause in row.clauses),
        updates=tuple(
            update._replace(fingerprint=update.fingerprint + years, value=backdate_day(update.value))
            for update in row.updates
        ),
    )
