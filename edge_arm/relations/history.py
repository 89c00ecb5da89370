"""The version links of a memory: `replaces`, `replaced_by` and `conflict`.

Only this module writes these fields. Edits are added to a batch.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from edge_arm.storage.batch import Batch
from edge_arm.storage.queries import memories
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store


def link_successor(batch: Batch, old_row: MemoryRow, new_row: MemoryRow) -> None:
    """Mark `old_row` as superseded by `new_row`, which inherits its pinned, hidden and explicit flags."""
    batch.add_rows(
        replace(old_row, status="superseded", replaced_by=new_row.id, pinned=False, conflict=None),
        replace(
            new_row,
            kind="fact",
            replaces=tuple(dict.fromkeys((*new_row.replaces, old_row.id))),
            pinned=new_row.pinned or old_row.pinned,
            hidden=new_row.hidden or old_row.hidden,
            is_explicit=new_row.is_explicit or old_row.is_explicit,
            importance=max(new_row.importance, old_row.importance),
            conflict=None if new_row.conflict == old_row.id else new_row.conflict,
        ),
    )


def reactivate_row(store: Store, batch: Batch, row: MemoryRow) -> MemoryRow:
    """Reactivate `row`, unlink it from its successor, which stays active, and restore its pin."""
    for successor in memories.get_latest_versions(store, batch, [row.replaced_by or 0]).values():
        batch.add_rows(replace(successor, replaces=tuple(id_ for id_ in successor.replaces if id_ != row.id)))
        row = replace(row, pinned=row.pinned or successor.pinned)
    row = replace(row, status="active", replaced_by=None)
    batch.add_rows(row)
    return row


def set_conflict(batch: Batch, newer_row: MemoryRow, earlier_row: MemoryRow | None) -> None:
    batch.add_rows(replace(newer_row, conflict=earlier_row.id if earlier_row else None))


def clear_history(row: MemoryRow) -> MemoryRow:
    """Return `row` without `replaces` and `conflict`, for the remainder of a split statement."""
    return replace(row, replaces=(), conflict=None)


def remap_links(row: MemoryRow, id_map: Mapping[int, int | None]) -> MemoryRow:
    """Return `row` with its links translated by `id_map`. A link that maps to None is removed."""
    predecessor_ids = (id_map.get(id_, id_) for id_ in row.replaces)
    return replace(
        row,
        replaces=tuple(dict.fromkeys(id_ for id_ in predecessor_ids if id_ and id_ != row.id)),
        replaced_by=id_map.get(row.replaced_by or 0, row.replaced_by),
        conflict=id_map.get(row.conflict or 0, row.conflict),
    )


def find_earlier_versions(store: Store, rows: Collection[MemoryRow]) -> list[MemoryRow]:
    """Return the inactive rows that `rows` superseded, transitively."""
    versions: dict[int, MemoryRow] = {}
    while rows:
        predecessor_ids = {id_ for row in rows for id_ in row.replaces} - versions.keys()
        rows = [row for row in store.get_rows(MemoryRow, predecessor_ids) if row.status != "active"]
        versions.update((row.id, row) for row in rows)
    return list(versions.values())


def find_all_versions(store: Store, row: MemoryRow) -> list[MemoryRow]:
    """Return `row` with all its predecessors and successors, oldest first."""
    versions, frontier = {row.id: row}, [row]
    while frontier:
        linked_ids = {id_ for version in frontier for id_ in (*version.replaces, version.replaced_by or 0)}
        frontier = store.get_rows(MemoryRow, linked_ids - versions.keys())
        versions.update((version.id, version) for version in frontier)
    return sorted(versions.values(), key=lambda version: (version.at, version.id))


def repair_links(store: Store, batch: Batch, deleted_rows: Mapping[int, MemoryRow], *, reactivate: bool) -> None:
    """Repair every link to `deleted_rows`, relinking to the nearest remaining version.

    If `reactivate` is True, a superseded row with no remaining successor becomes active.
    """
    referencing_ids = [
        row.id for row in (*memories.select_referencing(store, deleted_rows), *batch.get_rows(MemoryRow))
    ]
    remaining_rows = memories.get_latest_versions(
        store, batch, (id_ for id_ in referencing_ids if id_ not in deleted_rows)
    )
    for row in remaining_rows.values():
        if deleted_rows.keys().isdisjoint((*row.replaces, row.replaced_by, row.conflict)):
            continue
        successor_id = _find_remaining_successor(row, deleted_rows)
        repaired_row = replace(
            row,
            replaces=_find_remaining_predecessors(row, deleted_rows),
            replaced_by=successor_id,
            conflict=None if row.conflict in deleted_rows else row.conflict,
        )
        if reactivate and row.replaced_by and not successor_id and row.status == "superseded":
            repaired_row = replace(repaired_row, status="active")
        batch.add_rows(repaired_row)


def _find_remaining_successor(row: MemoryRow, deleted_rows: Mapping[int, MemoryRow]) -> int | None:
    successor_id, visited_ids = row.replaced_by, set[int]()
    while successor_id and successor_id in deleted_rows and successor_id not in visited_ids:
        visited_ids.add(successor_id)
        successor_id = deleted_rows[successor_id].replaced_by
    return None if successor_id in deleted_rows else successor_id


def _find_remaining_predecessors(row: MemoryRow, deleted_rows: Mapping[int, MemoryRow]) -> tuple[int, ...]:
    predecessor_ids, stack = dict.fromkeys(row.replaces), list(row.replaces)
    while stack:
        if deleted_row := deleted_rows.get(stack.pop()):
            stack += [id_ for id_ in deleted_row.replaces if id_ not in predecessor_ids]
            predecessor_ids |= dict.fromkeys(deleted_row.replaces)
    return tuple(id_ for id_ in predecessor_ids if id_ not in deleted_rows)
