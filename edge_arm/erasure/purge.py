"""Preview a purge, or execute it on the store and its backups and verify the result."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from edge_arm import models
from edge_arm.erasure import verification
from edge_arm.erasure.plan import PurgePlan
from edge_arm.erasure.request import PurgeRequest
from edge_arm.erasure.tombstones import registry
from edge_arm.erasure.value_removal import count_rows_with_values
from edge_arm.errors import DiskFullError
from edge_arm.maintenance.reparsing import parse_unparsed_rows
from edge_arm.records import Count, Cut, Memory, Reach, Receipt
from edge_arm.relations import deletion, history
from edge_arm.relations.deletion import DeletionCause
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.settings import format_size
from edge_arm.storage import byte_scan, capacity
from edge_arm.storage.backup_operations import delete_from_backups, open_backup
from edge_arm.storage.batch import Batch
from edge_arm.storage.error_mapping import build_read_only_error
from edge_arm.storage.queries import events
from edge_arm.storage.rows import MemoryRow, MessageRow, SourceRow, TombstoneRow, to_datetime
from edge_arm.storage.store import Store
from edge_arm_models.catalog import DEFAULT_EMBEDDER

_MAX_LOGGED_EVENTS = 50


@dataclass
class _BackupPurgeResult:
    """The result of purging the backups and the quarantined copies."""

    affected_count: int = 0
    residual_match_count: int = 0
    problems: list[str] = field(default_factory=list)
    fingerprints: set[int] = field(default_factory=set)
    verified_paths: list[Path] = field(default_factory=list)


def preview_purge(
    store: Store,
    index_manager: IndexManager,
    reach: Reach,
    to_memory: Callable[[MemoryRow], Memory],
    *,
    include_coincidental: bool = False,
) -> Reach:
    """Return `reach` extended with every other change that purging it would make."""
    parsed_rows = _parse_targets(index_manager, reach)
    with index_manager.begin_transaction() as (_, index):
        request = PurgeRequest(store, index, reach, parsed_rows, include_coincidental=include_coincidental)
        plan, backup_count, unreadable_paths = request.plan, 0, store.backups.list_quarantined_copies()
        cuts = list(_iter_cuts(plan))
        listed_texts = {row.text for row, _ in (*plan.get_edits(MemoryRow), *plan.get_edits(MessageRow))}
        for path in (backup.path for backup in store.backups.list_backups()):
            with open_backup(path) as backup:
                if not backup:
                    unreadable_paths.append(path)
                elif backup_plan := request.plan_backup(backup):
                    backup_count += 1
                    cuts += _iter_backup_only_cuts(backup_plan, listed_texts)
        target_rows = [row for row, _ in plan.get_edits(MemoryRow) if row.id in plan.erased_texts]
        return replace(
            reach,
            memories=tuple(replace(to_memory(row), text=plan.erased_texts[row.id]) for row in target_rows),
            echoes=sum(cut.place == "message" for cut in cuts),
            cuts=tuple(cuts),
            stays=tuple(map(to_memory, plan.retained_rows)),
            backups=backup_count,
            damaged=tuple(
                str(path) for path in unreadable_paths if request.is_in_unreadable_copy(byte_scan.list_files(path))
            ),
            in_files=request.has_residual_data(),
        )


def execute_purge(
    store: Store, index_manager: IndexManager, reach: Reach, timestamp: int, *, include_coincidental: bool = False
) -> Receipt:
    """Erase `reach` from the backups and the store, verify the erasure, and return a receipt.

    Backups are purged first: after a crash the store still contains the memory, so repeating the purge completes it.
    The remainder of a memory is saved without a vector, so that no model runs in the transaction.
    """
    parsed_rows = _parse_targets(index_manager, reach)
    with index_manager.begin_transaction() as (_, index):
        request = PurgeRequest(store, index, reach, parsed_rows, include_coincidental=include_coincidental)
        plan, erasure_count = request.plan, store.meta.erasure_count
        ids, has_residual_data = tuple(sorted(plan.erased_texts)), request.has_residual_data()
        if plan and not store.is_writable():
            raise build_read_only_error(store.path)
        try:
            backup_result = _purge_backups(store, request, timestamp)
            if not (plan or backup_result.affected_count or has_residual_data):
                return Receipt(problem=" ".join(backup_result.problems) or None)
            counts_before = verification.count_remaining_rows(store, plan) | verification.count_index_matches(
                index, plan
            )
            counts_before["files"] = request.scan_patterns.count_matches(
                set(byte_scan.list_files(store.path)) - {store.directory.snapshot_path}
            )
            _commit_plan(store, plan, timestamp, erasure_count + 1, backup_result.fingerprints)
            store.finish_erasure()
        except DiskFullError:
            return _build_disk_full_receipt(store, ids, is_deleted=store.meta.erasure_count > erasure_count)
        # This writes the new snapshot, which the scan must include.
        with index_manager.lock_index() as index:
            counts_after = verification.count_remaining_rows(store, plan) | verification.count_index_matches(
                index, plan
            )
        counts_after["memories"] += count_rows_with_values(store, plan, include_coincidental=include_coincidental)
        counts_after["files"] = _count_residual_matches(store, request, byte_scan.list_files(store.path))
        counts_by_location = {
            location: Count(counts_before[location], counts_after[location]) for location in counts_before
        }
        problems = backup_result.problems + _collect_problems(store, request, backup_result, counts_after)
        counts_by_location["backups"] = Count(backup_result.affected_count, backup_result.residual_match_count)
    redacted_ids = [
        row.id
        for row, remainder in plan.get_edits(MemoryRow)
        if remainder and remainder.text != row.text and row.id not in plan.erased_texts
    ]
    retained_ids = tuple(sorted({row.id for row in plan.retained_rows}))
    return Receipt(
        True,
        not problems,
        ids,
        counts_by_location,
        " ".join(problems) or None,
        tuple(sorted(redacted_ids)),
        retained_ids,
    )


def _parse_targets(index_manager: IndexManager, reach: Reach) -> dict[int, MemoryRow]:
    """Parse the unparsed target memories, so that a purge can erase single clauses and detect their secrets.

    Returns no rows if the model is not installed, so that a purge by id still works.
    """
    if reach.selection or not models.is_installed(DEFAULT_EMBEDDER):
        return {}
    return parse_unparsed_rows(index_manager.get_rows(*(memory.id for memory in reach.memories)))


def _commit_plan(
    store: Store, plan: PurgePlan, timestamp: int, erasure_number: int, backup_fingerprints: set[int]
) -> set[int]:
    """Commit `plan` and return the fingerprints of its tombstones.

    `backup_fingerprints` identify content found only in backups, which also gets tombstones.
    """
    with store.transaction() as batch:
        fingerprints = {
            row.fingerprint for row in registry.add_tombstones(store, batch, plan, timestamp, erasure_number)
        }
        for fingerprint in backup_fingerprints - fingerprints:
            batch.add_rows(
                TombstoneRow(
                    id=store.allocate_id(TombstoneRow),
                    fingerprint=fingerprint,
                    at=timestamp,
                    erasure_number=erasure_number,
                )
            )
        _add_edits(store, batch, plan)
        for id_ in sorted(plan.erased_texts)[:_MAX_LOGGED_EVENTS]:
            events.log_event(store, batch, to_datetime(timestamp), id_, "purged")
        store.commit(batch)
    return fingerprints


def _add_edits(store: Store, batch: Batch, plan: PurgePlan) -> None:
    deleted_ids: dict[type, list[int]] = {MemoryRow: list(plan.erased_texts), MessageRow: [], SourceRow: []}
    for (row_type, id_), (row, remainder) in plan.edits.items():
        if isinstance(row, MemoryRow) and isinstance(remainder, MemoryRow):
            batch.add_rows(_prepare_remainder(store, plan, row, remainder))
        elif remainder:
            batch.add_rows(remainder)
        elif row_type in deleted_ids:
            deleted_ids[row_type].append(id_)
        else:
            batch.delete_rows(row_type, id_)
    if plan.watched_directories is not None:
        batch.meta.watched_directories = plan.watched_directories
    cause = DeletionCause.WITHDRAWN if plan.is_withdrawal else DeletionCause.PURGED
    deletion.delete_memories(
        store, batch, cause, set(deleted_ids[MemoryRow]), deleted_ids[MessageRow], deleted_ids[SourceRow]
    )
    deletion.schedule_secure_erase(store, batch)


def _prepare_remainder(store: Store, plan: PurgePlan, row: MemoryRow, remainder: MemoryRow) -> MemoryRow:
    if remainder.text != row.text:
        remainder = replace(remainder, vector=b"")
    if row.id in plan.erased_texts:
        remainder = replace(history.clear_history(remainder), id=store.allocate_id(MemoryRow))
        plan.retained_rows = [
            remainder if retained_row.id == row.id else retained_row for retained_row in plan.retained_rows
        ]
    return remainder


def _purge_backups(store: Store, request: PurgeRequest, timestamp: int) -> _BackupPurgeResult:
    backup_result = _BackupPurgeResult()
    failures = delete_from_backups(
        store,
        store.backups.list_backups(),
        lambda backup: _purge_backup(backup, store, request, timestamp, backup_result),
    )
    backup_result.problems += [
        f"The backup {path} is read-only, so it still holds this. Delete it." for path in failures.read_only_paths
    ]
    for path in (*store.backups.list_quarantined_copies(), *failures.damaged_paths):
        if request.is_in_unreadable_copy(byte_scan.list_files(path)):
            backup_result.affected_count += 1
            store.backups.delete_copy(path)
    if unreachable_directory := failures.unreachable_directory:
        backup_result.problems.append(
            f"The backups in {unreachable_directory} are out of reach, and may still hold this. "
            "Connect that disk and run `edge-arm consolidate`, which erases it there."
        )
    return backup_result


def _purge_backup(
    backup: Store, store: Store, request: PurgeRequest, timestamp: int, backup_result: _BackupPurgeResult
) -> None:
    if plan := request.plan_backup(backup):
        backup.reserve_ids(store.get_highest_ids())
        backup_result.fingerprints |= _commit_plan(backup, plan, timestamp, store.meta.erasure_count + 1, set())
        backup.finish_erasure()
        backup_result.affected_count += 1
    if match_count := _count_residual_matches(backup, request, byte_scan.list_files(backup.path)):
        backup.verify_checksums()
        backup_result.residual_match_count += match_count
    backup_result.verified_paths.append(backup.path)


def _count_residual_matches(store: Store, request: PurgeRequest, files: list[Path]) -> int:
    """Count the scan matches in `files`. Content of live rows is ignored, but only in the data files of `store`."""
    if not request.scan_patterns.count_matches(files):
        return 0
    unexpected_files = [path for path in files if path not in store.directory.list_data_files()]
    return request.scan_patterns.exclude_stored(store).count_matches(files) + request.scan_patterns.count_matches(
        unexpected_files
    )


def _collect_problems(
    store: Store, request: PurgeRequest, backup_result: _BackupPurgeResult, counts_after: dict[str, int]
) -> list[str]:
    problems = []
    if not verification.can_scan_store(store):
        problems.append("The scan could not see into the store's files, so it proves nothing.")
    unverified_files = [
        file for directory in store.backups.list_directories() for file in byte_scan.list_files(directory)
    ]
    unverified_files = [file for file in unverified_files if file.parent not in backup_result.verified_paths]
    backup_result.residual_match_count += request.scan_patterns.count_matches(unverified_files)
    advice = "Remove any file there that is a stray copy."
    if counts_after["files"]:
        problems.append(f"Traces remain in {store.path}. {advice}")
    if backup_result.residual_match_count:
        problems.append(f"Traces remain in {store.backups.path}. {advice}")
    if any(count for location, count in counts_after.items() if location != "files"):
        problems.append("Traces remain among the memories or messages. Forget it again.")
    return problems


def _build_disk_full_receipt(store: Store, ids: tuple[int, ...], *, is_deleted: bool) -> Receipt:
    required_size = format_size(capacity.estimate_compacted_size(store.used_bytes) + 100_000)
    if is_deleted:
        problem = (
            f"It is out of recall, but still in the files: free {required_size} and it is finished at the next start."
        )
    else:
        problem = f"Nothing was erased from the store: free {required_size} and purge again."
    return Receipt(is_deleted, False, ids, problem=f"The disk is full. {problem}")


def _iter_cuts(plan: PurgePlan) -> Iterator[Cut]:
    for row, remainder in plan.get_edits(MemoryRow):
        if remainder and remainder.text != row.text and row.id not in plan.erased_texts:
            yield Cut("memory", row.id, row.text, remainder.text)
    for message, message_remainder in sorted(plan.get_edits(MessageRow), key=lambda edit: edit[0].id):
        if not message_remainder or message_remainder.text != message.text:
            yield Cut("message", message.id, message.text, message_remainder.text if message_remainder else "")
    for source, masked_source in plan.get_edits(SourceRow):
        if not masked_source or masked_source.path != source.path:
            yield Cut(
                "source",
                source.id,
                source.path,
                masked_source.path if masked_source and not masked_source.is_undone else "",
            )


def _iter_backup_only_cuts(plan: PurgePlan, listed_texts: set[str]) -> Iterator[Cut]:
    for row, remainder in plan.get_edits(MemoryRow):
        if row.text not in listed_texts and (not remainder or remainder.text != row.text):
            listed_texts.add(row.text)
            yield Cut("backup", row.id, row.text, remainder.text if remainder else "")
