"""Workloads interrupted by simulated power failures. Run in the recorded child with a directory and workload names."""

import shutil
import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from random import Random

from benchmarks.data import Clock, write_jsonl
from benchmarks.power_cuts.recording import REPOSITORY_ROOT, read_directory, record_file_changes
from edge_arm import MemoryBank
from edge_arm.retrieval.index import manager

STORE_DIRECTORY_NAME, BACKUP_DIRECTORY_NAME = "store", "store-backups"
SENTINEL_TEXT = "Had porridge today."
"""Stored by every workload. A query that shares no word with this text tests the integrity of the vectors."""

_NOUNS = ["ladder", "violin", "kayak", "telescope", "anvil", "tent", "loom", "kettle", "easel", "sledge", "drum"]
_VERBS = ["keeps", "bought", "mended", "painted", "borrowed", "sold", "found"]


class WorkloadClient:
    """A caller of the public API. While recording, it writes a checkpoint of the store's contents after each call."""

    def __init__(self, directory, stack):
        self.home_directory, self.clock = directory / "home", Clock(datetime(2025, 3, 4, 9, tzinfo=UTC))
        self.home_directory.mkdir(parents=True)
        self.bank, self.explicit_texts, self.purged = None, [], []
        self._directory, self._stack, self._rng, self._add_checkpoint = directory, stack, Random(directory.name), None

    def start_recording(self):
        """Close the store and start recording, so that opening the store can also be interrupted."""
        if self.bank:
            self.bank.close()
        stored_texts, entries, budget = [], [], None
        if (self.home_directory / STORE_DIRECTORY_NAME).exists():  # Read a copy, because opening may migrate the store.
            copy_path = shutil.copytree(
                self.home_directory / STORE_DIRECTORY_NAME, self._directory / "copy" / STORE_DIRECTORY_NAME
            )
            with MemoryBank.open(copy_path, clock=self.clock, upkeep=False) as bank:
                stored_texts, entries, budget = list_memory_texts(bank), list_open_entries(bank), bank.usage().budget
        self._add_checkpoint = self._stack.enter_context(
            record_file_changes(self.home_directory, self._directory / "journal")
        )
        self._write_checkpoint("start", stored_texts, entries, budget)

    def generate_sentences(self, count):
        """Return `count` sentences that each start with a unique name, which a byte scan can search for."""
        choice = self._rng.choice
        return [
            f"{self.generate_name()} {choice(_VERBS)} the {choice(_NOUNS)} in {self.generate_name()}."
            for _ in range(count)
        ]

    def generate_name(self):
        return "".join(self._rng.choice("bdfgklmnprstvz") + self._rng.choice("aeiou") for _ in range(5)).title()

    def open(self, **options):
        if self.bank:
            self.bank.close()
        self.bank = self._stack.enter_context(
            MemoryBank.open(self.home_directory / STORE_DIRECTORY_NAME, clock=self.clock, **options)
        )
        self._record_return("open")

    def remember(self, sentences):
        self.bank.remember(" ".join(sentences))
        self.explicit_texts += sentences
        self._record_return("remember")

    def observe(self, sentences):
        self.bank.observe(" ".join(sentences))
        self._record_return("observe")

    def ingest(self, sentences):
        path = self._directory / f"chat-{len(self.explicit_texts):04}.jsonl"
        self.bank.ingest(write_jsonl(path, [{"text": text, "at": self.clock().isoformat()} for text in sentences]))
        # The parser classifies a few sentences as questions, which create no memory.
        stored_texts = set(list_memory_texts(self.bank))
        imported_texts = [text for text in sentences if text in stored_texts]
        assert len(imported_texts) >= 0.99 * len(sentences)
        self.explicit_texts += imported_texts
        self._record_return("ingest", source=str(path))

    def ingest_contacts(self, count):
        path = self._directory / f"contacts-{count}.vcf"
        vcards = (
            f"BEGIN:VCARD\nVERSION:3.0\nFN:{self.generate_name()}\nBDAY:1980-03-{10 + index}\nEND:VCARD\n"
            for index in range(count)
        )
        path.write_text("".join(vcards))
        self.bank.ingest(path)
        self._record_return("ingest", source=str(path))

    def complete_item(self):
        self.bank.organizer.done(self.bank.organizer.lists()["shopping"][0])
        self._record_return("tick")

    def purge(self, text):
        assert find_files_with_text(self.home_directory, text), (
            "The byte scan did not find the stored text before the purge."
        )
        assert purge_by_text(self.bank, text).verified
        self.explicit_texts.remove(text)
        self.purged.append(text)
        self._record_return("purge")

    def backup(self):
        assert self.bank.backup().parent == self.home_directory / BACKUP_DIRECTORY_NAME
        self._record_return("backup")

    def advance_day(self):
        self.clock.advance(days=1)
        self.bank.consolidate()
        self._record_return("consolidate")

    def _record_return(self, operation, source=None):
        if self._add_checkpoint:
            self._write_checkpoint(
                operation, list_memory_texts(self.bank), list_open_entries(self.bank), self.bank.usage().budget, source
            )

    def _write_checkpoint(self, operation, stored_texts, entries, budget, source=None):
        assert set(self.explicit_texts) <= set(stored_texts), (
            f"After {operation}, a memory is missing although no crash was simulated."
        )
        self._add_checkpoint(
            operation=operation,
            source=source,
            now=self.clock().isoformat(),
            stored_texts=stored_texts,
            entries=entries,
            explicit_texts=self.explicit_texts,
            purged=self.purged,
            budget=budget,
            backups=sorted(
                path.name for path in (self.home_directory / BACKUP_DIRECTORY_NAME).glob("*") if path.is_dir()
            ),
        )


def list_memory_texts(bank):
    return [memory.text for memory in bank.browse(order="oldest")]


def list_open_entries(bank):
    """Return a string for each open item with its list name, and for each upcoming event with its start time."""
    entries = [*bank.organizer.agenda(30), *(item for items in bank.organizer.lists().values() for item in items)]
    return [f"{entry.text} {entry.start or entry.list_name}" for entry in entries]


def purge_by_text(bank, text):
    return bank.purge(next(memory.id for memory in bank.browse() if memory.text == text))


def find_files_with_text(home_directory, text):
    """Return the files that contain the first 8 characters of `text` in any case, which also finds indexed stems."""
    return [
        path
        for path, data in read_directory(home_directory).items()
        if data and text[:8].lower().encode() in data.lower()
    ]


def run_writes(client):
    """Record single writes, starting before the store exists."""
    client.start_recording()
    client.open(budget="8MB")
    client.remember([SENTINEL_TEXT])
    for iteration in range(30):
        (client.observe if iteration % 4 == 3 else client.remember)(client.generate_sentences(1 + iteration % 3))
        if iteration == 15:
            client.open()


def run_large_writes(client):
    """Record writes to a store of several megabytes, which may be updated in place rather than rewritten."""
    client.open()
    client.remember([SENTINEL_TEXT])
    client.ingest(client.generate_sentences(3000))
    client.start_recording()
    client.open()
    for _ in range(24):
        client.remember(client.generate_sentences(4))


def run_imports(client):
    client.open(budget="2MB")  # A small budget makes an import span several commits.
    client.remember([SENTINEL_TEXT])
    client.start_recording()
    client.open()
    for count in (5, 150, 40):
        client.ingest(client.generate_sentences(count))
        client.remember(client.generate_sentences(1))


def run_evictions(client):
    client.open(budget="1MB")
    client.remember([SENTINEL_TEXT, *client.generate_sentences(5)])
    while (usage := client.bank.usage()).used < 0.85 * usage.capacity:
        client.observe(client.generate_sentences(20))
    client.start_recording()
    client.open()
    eviction_count = 0
    for iteration in range(200):
        texts_before = set(list_memory_texts(client.bank))
        client.observe(client.generate_sentences(8))
        eviction_count += not texts_before <= set(list_memory_texts(client.bank))
        if iteration % 4 == 0:
            client.remember(client.generate_sentences(1))
        if eviction_count == 4:
            return
    raise AssertionError("Fewer than 4 evictions occurred in 200 iterations.")


def run_purges(client):
    """Record purges of backed-up memories and of newly written memories."""
    client.open(budget="8MB")
    client.remember([SENTINEL_TEXT])
    for text in (backed_up_texts := client.generate_sentences(6)):
        client.remember([text])
    client.backup()
    client.start_recording()
    client.open()
    for text in backed_up_texts[:2]:
        client.purge(text)
        client.remember(sentences := client.generate_sentences(2))
        client.purge(sentences[0])


def run_backups(client):
    """Record enough backups that the oldest are deleted."""
    client.open(budget="8MB")
    client.remember([SENTINEL_TEXT, *client.generate_sentences(10)])
    client.start_recording()
    client.open()
    for iteration in range(7):
        client.remember(client.generate_sentences(1))
        client.backup()
        if iteration % 3 == 0:
            client.advance_day()


def run_organizing(client):
    """Record list completions, rescheduled events, contact imports and references to earlier messages."""
    client.open(budget="8MB")
    client.remember([SENTINEL_TEXT])
    client.start_recording()
    client.open()
    for count, (first_item, second_item) in enumerate(
        [("flour", "lentils"), ("soap", "pears"), ("honey", "candles")], 2
    ):
        client.observe([f"Add {first_item} and {second_item} to the shopping list."])
        client.complete_item()
        client.observe([f"Got the {second_item}."])
        client.observe([f"Lunch with {(friend := client.generate_name())} on Friday at 1pm."])
        client.observe([f"Lunch with {friend} has moved to 2pm."])
        client.observe([f"My neighbour {client.generate_name()} keeps bees."])
        client.observe([f"She was born in {client.generate_name()}."])
        client.ingest_contacts(count)
        client.remember(sentences := [f"{client.generate_name()} rehearsal on Saturday at {count}pm."])
        client.purge(sentences[0])
    assert len(list_open_entries(client.bank)) >= 10, "Fewer than 10 open entries were parsed, too few to test."
    assert any(memory.refers for memory in client.bank.browse()), "No reference was stored."


def run_migration(client):
    shutil.unpack_archive(REPOSITORY_ROOT / "tests/storage/format-1.zip", client.home_directory / STORE_DIRECTORY_NAME)
    client.explicit_texts += [SENTINEL_TEXT, "I'm allergic to penicillin.", "I live in Porto.", "Мою кошку зовут Буся"]
    client.start_recording()
    client.open()
    client.remember(client.generate_sentences(1))


WORKLOADS = {
    workload.__name__.removeprefix("run_"): workload
    for workload in (
        run_writes,
        run_large_writes,
        run_imports,
        run_evictions,
        run_purges,
        run_backups,
        run_organizing,
        run_migration,
    )
}

if __name__ == "__main__":
    manager._MIN_UNSAVED_ROWS = 3  # Make small stores write snapshots frequently.
    for name in sys.argv[2:]:
        with ExitStack() as stack:
            WORKLOADS[name](client := WorkloadClient(Path(sys.argv[1], name), stack))
            client.open()  # Closing may write a snapshot, and every write must belong to a call.
