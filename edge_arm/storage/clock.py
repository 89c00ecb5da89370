"""The store's validated clock. A Raspberry Pi has no RTC battery, so its system time may be 1970 or any other year."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from edge_arm.errors import InputError
from edge_arm.scoring.strength import DecayProfile, compute_strength
from edge_arm.storage.batch import Batch
from edge_arm.storage.metadata import WriteTimes
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store

_MAX_CLOCK_SKEW_SECONDS = 2 * 86_400
_JUMP_RETENTION_DAYS = 30
"""Days of use after which a forward clock jump is accepted as permanent and can no longer be reverted."""


class DecayContext(NamedTuple):
    """The time, step and profile that determine memory strength, read once and applied to many rows."""

    timestamp: float
    step: int
    profile: DecayProfile

    def compute_strength(self, row: MemoryRow) -> float:
        return 1.0 if row.is_protected else compute_strength(row.trace, self.timestamp, self.step, self.profile)


class Clock:
    def __init__(self, store: Store, time_source: Callable[[], datetime] | None) -> None:
        self._store = store
        self._time_source = time_source or (lambda: datetime.now().astimezone())

    def now(self) -> datetime:
        """Return the current time.

        If the system time is far behind the last write, return 1 second after that write.
        """
        system_time, write_times = self.read_system_time(), self._store.meta.write_times
        if not write_times or self._is_plausible(system_time):
            return system_time
        return datetime.fromtimestamp(write_times.last + 1, system_time.tzinfo)

    def read_system_time(self) -> datetime:
        system_time = self._time_source()
        if system_time.tzinfo is None:
            raise InputError("The clock returned a time with no zone. Return an aware datetime.")
        return system_time

    def is_trusted(self) -> bool:
        return self._is_plausible(self.read_system_time())

    def get_decay_context(self) -> DecayContext:
        meta = self._store.meta
        return DecayContext(self.now().timestamp(), meta.step, meta.decay_profile)

    def get_trace_timestamp(self) -> int:
        """Return the current timestamp, clamped to be no earlier than the last expiry.

        Otherwise a memory saved after the clock moved backward would appear very old.
        """
        return max(int(self.now().timestamp()), self._store.meta.expired_at or 0)

    def advance_step(self, batch: Batch) -> int:
        """Count the current date as a day of use in `batch`, and return the resulting step."""
        today = self.now().date().toordinal()
        if today != batch.meta.step_day:
            batch.meta.step += 1
            batch.meta.step_day = today
        return batch.meta.step

    def record_write(self, batch: Batch) -> None:
        now, step = int(self.now().timestamp()), self._store.meta.step
        write_times = self._store.meta.write_times or WriteTimes(now)
        jumps = tuple(
            (timestamp, jump_step)
            for timestamp, jump_step in write_times.jumps
            if step - jump_step <= _JUMP_RETENTION_DAYS and timestamp < now
        )
        if now > write_times.last + _MAX_CLOCK_SKEW_SECONDS:
            batch.meta.write_times = WriteTimes(now, (*jumps, (write_times.last, step)))
        elif now < write_times.last - _MAX_CLOCK_SKEW_SECONDS:  # The clock has reverted a forward jump.
            self.accept_system_time(batch)
            batch.meta.write_times = WriteTimes(now, jumps)
        else:
            batch.meta.write_times = WriteTimes(max(now, write_times.last), jumps)

    def accept_system_time(self, batch: Batch) -> None:
        """Record the current system time in `batch` as the trusted time."""
        now = int(self.read_system_time().timestamp())
        batch.meta.write_times = WriteTimes(now)
        if batch.meta.expired_at:
            batch.meta.expired_at = min(batch.meta.expired_at, now)

    def _is_plausible(self, system_time: datetime) -> bool:
        write_times = self._store.meta.write_times
        if not write_times or self._store.is_empty():
            return True
        return (
            system_time.timestamp()
            >= min([write_times.last, *(timestamp for timestamp, _ in write_times.jumps)]) - _MAX_CLOCK_SKEW_SECONDS
        )
