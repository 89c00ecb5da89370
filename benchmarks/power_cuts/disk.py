"""Model the possible disk contents after a power failure, assuming only the POSIX guarantees of fsync."""

import json
from typing import NamedTuple

from benchmarks.power_cuts.recording import compute_digests

WRITE_OUTCOMES = ("whole", "at an earlier state", "cut short", "zeroed", "torn by 512 bytes", "torn by 4096 bytes")


class IncompleteJournalError(Exception):
    """The directory was changed by an operation that the recorder does not intercept."""


class FileNode:
    def __init__(self):
        self.synced_bytes = bytearray()
        self.pending = []

    def sync(self):
        _apply_events(self.synced_bytes, self.pending)
        self.pending = []

    def simulate_crash(self, write_outcome, rng):
        data, pending_events = bytearray(self.synced_bytes), self.pending
        if write_outcome == "whole":
            _apply_events(data, pending_events)
        elif write_outcome == "at an earlier state":
            _apply_events(data, pending_events[: rng.randrange(len(pending_events))])
        elif write_outcome == "cut short":
            *earlier_events, last_event = pending_events[: rng.randint(1, len(pending_events))]
            _apply_events(
                data,
                [
                    *earlier_events,
                    last_event._replace(data=last_event.data[: rng.randint(0, len(last_event.data))]),
                ],
            )
        elif write_outcome == "zeroed":
            _apply_events(data, [event._replace(data=bytes(len(event.data))) for event in pending_events])
        else:
            data = self._tear_writes(512 if write_outcome == "torn by 512 bytes" else 4096, rng)
        return bytes(data)

    def _tear_writes(self, sector_size, rng):
        """Return contents in which each sector, and the file length, independently has a state since the last sync."""
        cached_bytes, data, sizes = bytearray(self.synced_bytes), bytearray(self.synced_bytes), [len(self.synced_bytes)]
        persist_probability = rng.choice((0.5, 0.9))
        for event in self.pending:
            _apply_events(cached_bytes, [event])
            sizes.append(len(cached_bytes))
            data.extend(bytes(max(0, len(cached_bytes) - len(data))))
            for start in range(event.number // sector_size * sector_size, event.number + len(event.data), sector_size):
                if rng.random() < persist_probability:
                    sector_bytes = cached_bytes[start : start + sector_size]
                    data[start : start + len(sector_bytes)] = sector_bytes
        return data[: rng.choice((sizes[-1], rng.choice(sizes)))]


class DirectoryNode:
    """A directory. Its entries are stored in the disk's tables under the key (directory, name)."""


class DirectoryEntryChange(NamedTuple):
    """An atomic change of directory entries, including a rename."""

    label: str
    directory: DirectoryNode
    """The directory whose sync makes the change durable. For a rename, the destination directory."""
    entries: dict
    """The new node for each (directory, name), or None for a removed entry."""


class SimulatedDisk:
    """A disk model. Syncing a file does not persist its name; syncing a directory persists neither file data nor its
    own name.
    """

    def __init__(self, events=(), *, honour_fsync=True):
        self._honour_fsync = honour_fsync
        self._root, self._nodes = DirectoryNode(), {}
        self._names, self._synced_names, self._pending = {}, {}, []
        for event in events:
            self.apply_event(event)

    def apply_event(self, event):
        match event.kind:
            case "home":
                self._nodes[event.inode] = self._root
            case "start":
                for node in self._nodes.values():
                    self._sync_node(node)
            case "sync" if self._honour_fsync:
                self._sync_node(self._get_node_by_inode(event))
            case "write" | "resize":
                self._get_node_by_inode(event).pending.append(event)
            case "create" | "mkdir" | "remove" | "rename" | "link":
                self._update_entries(event)

    def get_current_files(self):
        return {path: _get_current_content(node) for path, node in _walk_tree(self._names, self._root)}

    def simulate_crash(self, rng):
        """Return the files after a power failure, and a description of the outcome of each unsynced change."""
        names, blocked_entries, damage_descriptions = dict(self._synced_names), set(), []
        persist_probability = rng.choice((0, 0.5, 0.8, 1))
        for change in self._pending:
            # A change cannot persist unless all earlier changes to the same name persist.
            if rng.random() < persist_probability and blocked_entries.isdisjoint(change.entries):
                names |= change.entries
            else:
                blocked_entries.update(change.entries)
                damage_descriptions.append(f"{change.label} undone")
        files = {}
        for path, node in _walk_tree(names, self._root):
            if isinstance(node, FileNode) and node.pending:
                write_outcome = rng.choice(WRITE_OUTCOMES)
                files[path] = node.simulate_crash(write_outcome, rng)
                damage_descriptions.append(f"{path} {write_outcome}")
            else:
                files[path] = _get_current_content(node)
        return files, damage_descriptions

    def _update_entries(self, event):
        paths = event.data.decode().split("\0")
        *source_entries, target_entry = map(self._resolve_entry, paths)
        if event.kind in ("create", "mkdir"):
            self._nodes[event.inode] = FileNode() if event.kind == "create" else DirectoryNode()
            entries = {target_entry: self._nodes[event.inode]}
        elif event.kind == "remove":
            entries = {target_entry: None}
        else:
            entries = ({source_entries[0]: None} if event.kind == "rename" else {}) | {
                target_entry: self._get_node_by_entry(source_entries[0])
            }
        self._names |= entries
        self._pending.append(DirectoryEntryChange(f"{event.kind} {' to '.join(paths)}", target_entry[0], entries))

    def _sync_node(self, node):
        if isinstance(node, FileNode):
            node.sync()
            return
        durable_changes, required_entries, pending_changes = [], set(), []
        for change in reversed(self._pending):
            if change.directory is node or not required_entries.isdisjoint(change.entries):
                durable_changes.append(change)
                required_entries.update(change.entries)
            else:
                pending_changes.append(change)
        for change in reversed(durable_changes):
            self._synced_names |= change.entries
        self._pending = pending_changes[::-1]

    def _resolve_entry(self, path):
        parent, _, name = path.rpartition("/")
        return self._get_node_by_entry(self._resolve_entry(parent)) if parent else self._root, name

    def _get_node_by_entry(self, entry):
        if not self._names.get(entry):
            raise IncompleteJournalError(f"The journal references {entry[1]} but has no event that creates it.")
        return self._names[entry]

    def _get_node_by_inode(self, event):
        if event.inode not in self._nodes:
            raise IncompleteJournalError(
                f"The journal has a {event.kind} event for inode {event.inode} but no event that creates it."
            )
        return self._nodes[event.inode]


def check_journal_complete(events):
    """Raise `IncompleteJournalError` unless replaying `events` reproduces the directory at every checkpoint."""
    disk = SimulatedDisk()
    for event in events:
        disk.apply_event(event)
        if event.kind == "mark":
            actual_digests, replayed_digests = (
                json.loads(event.data)["files"],
                compute_digests(disk.get_current_files()),
            )
            if mismatched_paths := sorted({path for path, _ in actual_digests.items() ^ replayed_digests.items()}):
                raise IncompleteJournalError(f"The journal misses a change to {', '.join(mismatched_paths)}.")


def _apply_events(data, events):
    for event in events:
        data.extend(bytes(max(0, event.number - len(data))))
        if event.kind == "resize":
            del data[event.number :]
        else:
            data[event.number : event.number + len(event.data)] = event.data


def _get_current_content(node):
    return node.simulate_crash("whole", None) if isinstance(node, FileNode) else None


def _walk_tree(names, directory, prefix=""):
    for (parent, name), node in names.items():
        if parent is directory and node:
            yield prefix + name, node
            if isinstance(node, DirectoryNode):
                yield from _walk_tree(names, node, f"{prefix}{name}/")
