"""A store's settings and counters. Each field is a row of the `meta` table, and a missing row means the default."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from edge_arm.scoring.strength import PROFILES, DecayProfile
from edge_arm.storage.stored_fields import get_field_names, store_as


class DataLoss(NamedTuple):
    """A range of acknowledged commits that was missing from the WAL."""

    after_revision: int
    last_revision: int
    first_memory_id: int
    last_memory_id: int

    @property
    def memory_ids(self) -> range:
        return range(self.first_memory_id, self.last_memory_id + 1)

    def __str__(self) -> str:
        write_count = self.last_revision - self.after_revision
        summary = "1 confirmed write was lost" if write_count == 1 else f"{write_count:,} confirmed writes were lost"
        if len(self.memory_ids) == 1:
            summary += f", with memory {self.first_memory_id}"
        elif self.memory_ids:
            summary += f", with memories {self.first_memory_id} to {self.last_memory_id}"
        return (
            f"The store's log was damaged, and {summary}. Run `edge-arm repair` to bring back what can still be read."
        )


@dataclass(frozen=True)
class WriteTimes:
    """Stored as a JSON object, so its field names are stored keys."""

    last: int
    jumps: tuple[tuple[int, int], ...] = ()
    """For each recent forward clock jump: the timestamp of the last write before it, and the step at which it occurred.
    """


@dataclass(slots=True)
class Meta:
    """The store's metadata. Mutate only the copy in `Batch.meta`."""

    budget: int | None = store_as("budget", None)
    """The size limit in bytes, or None if the user has not set one."""
    profile: str = store_as("profile", "balanced")
    parameters: dict[str, float] = store_as("parameters", factory=dict)
    """Overrides for the parameters of `profile`."""
    is_learning_enabled: bool = store_as("learning", True)
    watched_directories: tuple[str, ...] = store_as("folders", ())
    """The directories that `sync` scans for new files, and their exclusion patterns."""

    embedder: str = store_as("embedder", "")
    reembedding_progress: dict[str, int] | None = store_as("reembedded", None)
    """During an embedder change, the last re-embedded id of each table. Otherwise None."""
    has_unembedded_memories: bool = store_as("unembedded", False)
    """True if some memories may have no vector yet."""
    has_unchecked_memories: bool = store_as("has_unchecked_memories", False)
    """True if some memories may have `needs_check` set."""
    unfinished_import: int = store_as("unfinished_import", 0)

    step: int = store_as("step", 0)
    """The number of days on which the store was used."""
    step_day: int = store_as("step_day", 0)
    daily_promotions: tuple[int, int] = store_as("promoted", (0, 0))
    """The last day with promotions, and the promotion count on that day."""
    expired_at: int | None = store_as("expired_at", None)
    write_times: WriteTimes | None = store_as("clock", None)

    format: int = store_as("format", 0)
    lineage: str = store_as("lineage", "")
    """Identifies the store's commit history. A restore or a repair assigns a new value."""
    highest_ids: dict[str, int] = store_as("highest", factory=dict)
    """The highest id allocated in each table, and the latest revision."""
    source_revision: int = store_as("copied_at", -1)
    """In a backup, the revision of the source store at the time of the copy."""
    organizer_version: int = store_as("organized", 0)
    """Incremented whenever a memory with an organizer category may have changed."""
    removal_count: int = store_as("removals", 0)
    """Incremented by each commit that deletes a memory."""
    evicted_months: dict[str, tuple[int, ...]] = store_as("evicted_months", factory=dict)
    """The months, counted from year 0, from which the user's "amounts" or "statements" were evicted."""
    losses: tuple[DataLoss, ...] = store_as("losses", ())
    """The data losses recorded since the last repair."""
    erasure_count: int = store_as("erasures", 0)
    is_erasure_pending: bool = store_as("erasing", False)
    """True if erased rows have been deleted but the files have not been rewritten yet."""

    @property
    def decay_profile(self) -> DecayProfile:
        profile = PROFILES[self.profile]
        return profile.adjusted(self.parameters) if self.parameters else profile

    def to_dict(self) -> dict[str, Any]:
        """Return every field, by stored key."""
        return {key: getattr(self, name) for key, name in get_field_names(Meta).items()}

    def encode_changes(self, previous_meta: Meta) -> dict[str, Any]:
        """Return the fields that differ from `previous_meta`, by stored key."""
        previous_values = previous_meta.to_dict()
        return {key: value for key, value in self.to_dict().items() if value != previous_values[key]}

    def update_fields(self, values: Mapping[str, Any]) -> None:
        """Set fields from decoded `values`, by stored key."""
        for key, value in values.items():
            setattr(self, get_field_names(Meta)[key], value)
