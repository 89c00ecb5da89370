"""Frame parsing of write-ahead logs produced by DuckDB."""

from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.storage import wal
from edge_arm.storage.batch import Batch
from edge_arm.storage.rows import MessageRow
from edge_arm.storage.store import Store


@pytest.fixture(scope="module")
def wal_with_commit_offsets(tmp_path_factory):
    """The bytes of a write-ahead log with five commits, and the end offset of each commit."""
    commit_offsets = []
    with closing(Store(tmp_path_factory.mktemp("store"))) as store:
        for n in range(1, 6):
            batch = Batch(store.meta)
            batch.add_rows(MessageRow(id=n, text="word " * n, at=n, fingerprint=n))
            store.commit(batch)
            commit_offsets.append(store.directory.wal_path.stat().st_size)
        return store.directory.wal_path.read_bytes(), commit_offsets


@given(st.floats(0, 1), st.booleans())
def test_truncated_or_zeroed_wal_keeps_preceding_commits(wal_with_commit_offsets, fraction, is_zeroed):
    log, commit_offsets = wal_with_commit_offsets
    length = int(len(log) * fraction)
    corrupted_log = log[:length].ljust(len(log) if is_zeroed else 0, b"\0")
    assert wal.find_commit_offsets(corrupted_log) == [end for end in commit_offsets if end <= length]


@given(st.binary(max_size=300))
def test_arbitrary_bytes_parse_as_no_commits(data):
    assert (wal.find_commit_offsets(data), list(wal.iter_commits(data))) == ([], [])
