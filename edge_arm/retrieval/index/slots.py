"""Map memory ids to index slots. Two sorted arrays use a seventh of the RAM of a dict."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


class SlotTable:
    def __init__(self, ids_by_slot: Sequence[int] | NDArray[np.int64] = ()) -> None:
        """`ids_by_slot` holds the memory id of each slot, or 0 for a free slot."""
        ids = np.asarray(ids_by_slot, np.int64)
        order = np.argsort(ids, kind="stable").astype(np.int32)
        free_count = len(ids) - np.count_nonzero(ids)
        self._ids, self._slots = array("q", ids[order[free_count:]].tobytes()), array("i", order[free_count:].tobytes())
        self._free_slots: list[int] = order[:free_count].tolist()

    @property
    def size(self) -> int:
        """The number of slots, including free slots."""
        return len(self._ids) + len(self._free_slots)

    def allocate_slot(self, id_: int) -> int:
        """Assign a slot to `id_` and return it, reusing a free slot if there is one."""
        slot, position = self._free_slots.pop() if self._free_slots else len(self._ids), bisect_left(self._ids, id_)
        self._ids.insert(position, id_)
        self._slots.insert(position, slot)
        return slot

    def free_slot(self, id_: int) -> int:
        self._free_slots.append(self[id_])
        position = bisect_left(self._ids, id_)
        del self._ids[position], self._slots[position]
        return self._free_slots[-1]

    def __getitem__(self, id_: int) -> int:
        if id_ not in self:
            raise KeyError(id_)
        return self._slots[bisect_left(self._ids, id_)]

    def __contains__(self, id_: int) -> bool:
        position = bisect_left(self._ids, id_)
        return position < len(self._ids) and self._ids[position] == id_

    def __len__(self) -> int:
        return len(self._ids)
