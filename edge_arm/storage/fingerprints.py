"""Fingerprints identify a message without revealing it. A purge stores the erased fingerprints as tombstones.

No letter or digit of the text is hashed, because a hashed PIN can be brute-forced. A fingerprint is derived from the
message's origin, timestamp and word lengths.
"""

import hashlib
import json
import re
from datetime import datetime
from pathlib import Path, PurePath

from edge_arm.storage.rows import STDIN_PATH
from edge_arm.text.sentences import split_sentences


def compute_message_fingerprint(text: str, ref: str | None, timestamp: float | None) -> int:
    return _compute_digest(ref, timestamp, _get_word_lengths(text))


def compute_local_fingerprint(text: str, local_time: datetime) -> int:
    """Return a fingerprint by wall-clock time, for a chat without time zones that may be re-
    imported in another zone.
    """
    return _compute_digest(local_time.replace(tzinfo=None).isoformat(), _get_word_lengths(text))


def compute_path_fingerprint(path: str) -> int:
    """Return a hash of the directory inode and the file name pattern of `path`. Saving in an editor changes neither."""
    try:
        directory_inode = Path(path).parent.stat().st_ino if path != STDIN_PATH else 0
    except OSError:
        directory_inode = 0
    return _compute_digest(directory_inode, re.sub(r"\d", "0", re.sub(r"[^\W\d]", "a", PurePath(path).name)))


def compute_line_fingerprint(text: str, file_name: str) -> int:
    """Return a position-independent fingerprint of a document sentence, or of a message with no timestamp or ref."""
    return _compute_digest(file_name, _get_word_lengths(text))


def compute_line_fingerprints(text: str, path: str) -> tuple[int, ...]:
    return tuple(compute_line_fingerprint(sentence, PurePath(path).name) for sentence in split_sentences(text))


def compute_series_fingerprint(uid: str, occurrence: str) -> int:
    """Return the fingerprint of a calendar event from its random `uid` and its `occurrence`."""
    return _compute_digest(uid, occurrence)


def _get_word_lengths(text: str) -> list[int]:
    return [len(word) for word in text.split()]


def _compute_digest(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(json.dumps(parts).encode(), digest_size=6).digest())
