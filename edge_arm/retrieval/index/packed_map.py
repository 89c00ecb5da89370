"""A map from integers to byte strings, stored in snapshot arrays with an overlay of later changes."""

from array import array
from bisect import bisect_left
from collections.abc import Mapping

import numpy as np

_EMPTY_VIEW = memoryview(b"")


class PackedMap:
    def __init__(self, name: str, snapshot: Mapping[str, memoryview]) -> None:
        """`name` is the prefix of the map's parts in `snapshot`. The map is empty if they are missing."""
        self._name = name
        self._keys = snapshot.get(f"{name} keys", _EMPTY_VIEW).cast("q")
        self._offsets = snapshot.get(f"{name} starts", memoryview(bytes(8))).cast("q")
        """Start offset of each key's value, followed by the end offset of the data."""
        self._data = snapshot.get(f"{name} data", _EMPTY_VIEW)
        self._overlay: dict[int, bytes | bytearray] = {}

    def __getitem__(self, key: int) -> bytes | bytearray | memoryview:
        """Return the value of `key`, or an empty buffer if `key` is missing."""
        if key in self._overlay:
            return self._overlay[key]
        position = bisect_left(self._keys, key)
        if position == len(self._keys) or self._keys[position] != key:
            return _EMPTY_VIEW
        return self._data[self._offsets[position] : self._offsets[position + 1]]

    def __setitem__(self, key: int, value: bytes) -> None:
        """Set the value of `key`. An empty value omits `key` from the next snapshot."""
        self._overlay[key] = value

    def append(self, key: int, suffix: bytes) -> None:
        value = self._overlay.get(key)
        if not isinstance(value, bytearray):
            value = self._overlay[key] = bytearray(self[key])
        value += suffix

    def to_snapshot_parts(self) -> dict[str, list[memoryview]]:
        """Return the map's snapshot parts. Unchanged ranges are views of the old snapshot, not copies."""
        keys, offsets, data = array("q"), array("q", [0]), list[memoryview]()

        def copy_range(start: int, end: int) -> None:
            if start < end:
                shift = offsets[-1] - self._offsets[start]
                keys.frombytes(self._keys[start:end].tobytes())
                offsets.frombytes((np.asarray(self._offsets[start + 1 : end + 1]) + shift).tobytes())
                data.append(self._data[self._offsets[start] : self._offsets[end]])

        next_position = 0
        for key, value in sorted(self._overlay.items()):
            position = bisect_left(self._keys, key)
            copy_range(next_position, position)
            next_position = position + 1 if position < len(self._keys) and self._keys[position] == key else position
            if value:
                keys.append(key)
                offsets.append(offsets[-1] + len(value))
                data.append(memoryview(bytes(value)))
        copy_range(next_position, len(self._keys))
        return {
            f"{self._name} keys": [memoryview(keys)],
            f"{self._name} starts": [memoryview(offsets)],
            f"{self._name} data": data,
        }
