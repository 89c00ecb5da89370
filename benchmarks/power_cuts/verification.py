"""Open a crash state through the public API and verify it against the acknowledged operations."""

from dataclasses import dataclass, field
from datetime import datetime

import edge_arm
from benchmarks.data import Clock
from benchmarks.power_cuts.workloads import (
    BACKUP_DIRECTORY_NAME,
    SENTINEL_TEXT,
    STORE_DIRECTORY_NAME,
    find_files_with_text,
    list_memory_texts,
    list_open_entries,
    purge_by_text,
)
from edge_arm import MemoryBank, StoreError

_POST_CRASH_TEXT = "The power came back at noon."


@dataclass
class RecoveryResult:
    open_status: str = "unopened"
    """One of "unopened", "opened" or "repaired"."""
    restored: bool = False
    lost: list[str] = field(default_factory=list)
    """Descriptions of acknowledged writes, purges and backups that were not durable."""
    failed: list[str] = field(default_factory=list)
    """Descriptions of all other violated guarantees."""


class RecoveryVerifier:
    """A verifier of one crash state.

    `checkpoints` belong to the calls that had returned. `pending_checkpoint` belongs to the interrupted call, or is the
    last checkpoint if no call was in progress.
    """

    def __init__(self, home_directory, checkpoints, pending_checkpoint):
        self._home_directory, self._checkpoints, self._last_checkpoint, self._pending_checkpoint = (
            home_directory,
            checkpoints,
            checkpoints[-1],
            pending_checkpoint,
        )
        self._clock = Clock(datetime.fromisoformat(pending_checkpoint["now"]))
        self._texts_before, self._texts_after = (
            set(self._last_checkpoint["stored_texts"]),
            set(pending_checkpoint["stored_texts"]),
        )
        self._result = RecoveryResult()

    def run(self, *, restore):
        stage = "opening"
        try:
            with self._open_or_repair() as bank:
                stage = "reading"
                self._check_memories(bank)
                self._check_files(bank)
                self._check_entries(bank)
                stage = f"finishing the {self._pending_checkpoint['operation']}"
                self._retry_interrupted_call(bank)
                stage = "writing"
                bank.remember(_POST_CRASH_TEXT)
            stage = "opening again"
            with MemoryBank.open(self._home_directory / STORE_DIRECTORY_NAME, clock=self._clock) as bank:
                self._expect_texts(
                    list_memory_texts(bank),
                    {_POST_CRASH_TEXT, *self._last_checkpoint["explicit_texts"]}
                    - set(self._pending_checkpoint["purged"]),
                    "on reopening",
                )
            if restore:
                stage = "restoring"
                self._check_backup()
        except Exception as error:  # noqa: BLE001  (whatever is raised, the cut has failed and the rest must run)
            self._result.failed.append(f"{stage}: {type(error).__name__}: {error}")
        return self._result

    def _open_bank(self):
        """Open the store without maintenance, whose evictions would look like data loss. It runs on the second open."""
        return MemoryBank.open(self._home_directory / STORE_DIRECTORY_NAME, clock=self._clock, upkeep=False)

    def _open_or_repair(self):
        try:
            bank, self._result.open_status = self._open_bank(), "opened"
        except StoreError:
            edge_arm.repair(self._home_directory / STORE_DIRECTORY_NAME)
            bank, self._result.open_status = self._open_bank(), "repaired"
        return bank

    def _check_memories(self, bank):
        stored_texts, failures = list_memory_texts(bank), self._result.failed
        actual_texts, removed_texts = set(stored_texts), self._texts_before - self._texts_after
        # When a supersession splits an old memory, the pieces are committed after the new message.
        added_texts = {
            text
            for text in self._texts_after - self._texts_before
            if not any(text in removed_text for removed_text in removed_texts)
        }
        # Memories that the interrupted call would evict or purge may already be deleted.
        self._expect_texts(actual_texts, self._texts_before & self._texts_after, "from the store")
        if unexpected_texts := actual_texts - self._texts_before - self._texts_after:
            failures.append(
                f"{len(unexpected_texts)} unexpected memories are stored, such as {min(unexpected_texts)!r}"
            )
        if len(stored_texts) > len(actual_texts):
            failures.append("a memory is duplicated")
        if (
            self._pending_checkpoint["operation"] != "ingest"
            and actual_texts & added_texts
            and not added_texts <= actual_texts
        ):
            failures.append(f"only part of the {self._pending_checkpoint['operation']} was committed")
        # Search excludes superseded memories.
        active_texts = {memory.text for memory in bank.browse(status="active")}
        explicit_texts = [text for text in self._pending_checkpoint["explicit_texts"] if text in active_texts]
        for query, text in [("oatmeal breakfast", SENTINEL_TEXT), *((text, text) for text in explicit_texts[-2:])]:
            if text in actual_texts and text not in [hit.memory.text for hit in bank.search(query)]:
                failures.append(f"search does not find {text!r}")

    def _check_entries(self, bank):
        entries_before, entries_after, actual_entries = (
            set(self._last_checkpoint["entries"]),
            set(self._pending_checkpoint["entries"]),
            set(list_open_entries(bank)),
        )
        if missing_entries := (entries_before & entries_after) - actual_entries:
            self._result.lost.append(f"{len(missing_entries)} entries are missing, such as {min(missing_entries)!r}")
        if unexpected_entries := actual_entries - entries_before - entries_after:
            self._result.lost.append(
                f"{len(unexpected_entries)} entries are open that should not be, such as {min(unexpected_entries)!r}"
            )

    def _check_files(self, bank):
        stored_texts, budget = list_memory_texts(bank), bank.usage().budget
        for text in self._last_checkpoint["purged"]:
            if locations := ["the memories"] * (text in stored_texts) + find_files_with_text(
                self._home_directory, text
            ):
                self._result.lost.append(f"a purged text is in {', '.join(locations)}")
        if self._last_checkpoint["budget"] and budget not in (
            self._last_checkpoint["budget"],
            self._pending_checkpoint["budget"],
        ):
            self._result.lost.append(f"the budget has become {budget}")
        size = sum(
            path.stat().st_size for path in (self._home_directory / STORE_DIRECTORY_NAME).rglob("*") if path.is_file()
        )
        if size > budget:
            self._result.failed.append(f"the store directory has {size} bytes, and the budget is {budget}")

    def _retry_interrupted_call(self, bank):
        """Repeat an interrupted import, which resumes, or an interrupted purge whose memory is still visible."""
        if self._pending_checkpoint["source"]:
            bank.ingest(self._pending_checkpoint["source"])
            if not self._result.lost and sorted(list_memory_texts(bank)) != sorted(
                self._pending_checkpoint["stored_texts"]
            ):
                self._result.failed.append("the resumed import differs from an uninterrupted import")
        for text in set(self._pending_checkpoint["purged"]) - set(self._last_checkpoint["purged"]):
            if text in list_memory_texts(bank) and not (receipt := purge_by_text(bank, text)).verified:
                self._result.failed.append(f"the repeated purge is not verified: {receipt.problem}")
            if locations := find_files_with_text(self._home_directory, text):
                self._result.failed.append(f"the interrupted purge leaves its text in {', '.join(locations)}")

    def _check_backup(self):
        """Restore and verify the newest acknowledged backup, manual or automatic."""
        backup_names = set(self._last_checkpoint["backups"]) & set(self._pending_checkpoint["backups"])
        creation_indexes = {
            name: next(i for i, checkpoint in enumerate(self._checkpoints) if name in checkpoint["backups"])
            for name in backup_names
        }
        if not creation_indexes:
            return
        name = max(sorted(creation_indexes), key=creation_indexes.get)
        # For a backup that predates the recording, the first checkpoint is both the before and after state.
        checkpoint_before, checkpoint_after = (
            self._checkpoints[max(creation_indexes[name] - 1, 0)],
            self._checkpoints[creation_indexes[name]],
        )
        try:
            edge_arm.restore_backup(
                self._home_directory / BACKUP_DIRECTORY_NAME / name, path=self._home_directory / STORE_DIRECTORY_NAME
            )
        except edge_arm.EdgeArmError as error:
            self._result.lost.append(f"a backup does not restore: {error}")
            return
        self._result.restored = True
        with self._open_bank() as bank:
            actual_texts, purged_texts = set(list_memory_texts(bank)), set(self._pending_checkpoint["purged"])
        self._expect_texts(
            actual_texts,
            (set(checkpoint_before["stored_texts"]) & set(checkpoint_after["stored_texts"])) - purged_texts,
            "from the restored backup",
        )
        if actual_texts & purged_texts:
            self._result.lost.append("restoring a backup restores a purged text")
        if _POST_CRASH_TEXT in actual_texts:
            self._result.failed.append("restoring a backup leaves the store unchanged")

    def _expect_texts(self, actual_texts, expected_texts, location):
        if missing_texts := expected_texts - set(actual_texts):
            self._result.lost.append(f"{len(missing_texts)} of {len(expected_texts)} memories are missing {location}")
