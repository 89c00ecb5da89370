"""A cache of the passwords and codes in a store, used to mask unlabelled occurrences of them."""

from collections.abc import Iterable
from dataclasses import replace

from edge_arm.nlu.secret_fields import LABEL_PATTERN
from edge_arm.nlu.secret_values import SecretValue, extract_credentials, normalize_value
from edge_arm.records import Conversation, Entry, Memory
from edge_arm.storage.queries import memories
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store


class KnownSecrets:
    """A per-store cache of secret values. Get the instance from `Store.get_cache`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._clear()
        store.add_erasure_callback(self._clear)

    def _clear(self) -> None:
        self._revision = -1
        self._values_by_id: dict[int, list[SecretValue]] = {}
        self._values: list[SecretValue] = []

    def annotate_record[T: (Memory, Entry, Conversation)](self, record: T) -> T:
        """Return `record` with `repeated_secrets` set to the parts of its text that are known secrets."""
        repeated_secrets = self.find_secrets(record.title if isinstance(record, Conversation) else record.text)
        return replace(record, repeated_secrets=repeated_secrets) if repeated_secrets else record

    def __contains__(self, text: str) -> bool:
        self._refresh()
        return normalize_value(text) in {value.normalized_text for value in self._values}

    def find_secrets(self, text: str) -> tuple[str, ...]:
        self._refresh()
        normalized_text = normalize_value(text) if self._values else ""
        candidates = (value for value in self._values if value.normalized_text in normalized_text)
        return tuple(dict.fromkeys(text[start:end] for value in candidates for start, end in value.find_spans(text)))

    def _refresh(self) -> None:
        """Update the cache from this process's in-memory commits, or else with one query for changed rows."""
        if self._store.revision == self._revision:
            return
        with self._store.transaction():
            revision, commits = self._store.get_commits_since(self._revision)
            if commits is None:
                self._update_values(memories.select_possible_secrets(self._store, LABEL_PATTERN, self._revision))
            else:
                self._update_values(row for batch in commits for row in batch.get_rows(MemoryRow))
            self._revision = revision

    def _update_values(self, rows: Iterable[MemoryRow]) -> None:
        extracted_values = {
            row.id: extract_credentials(row.text, row.annotated_text.get_secrets())
            for row in rows
            if row.role == "user"
        }
        if changed_values := {
            id_: values for id_, values in extracted_values.items() if values != self._values_by_id.get(id_, [])
        }:
            self._values_by_id = self._values_by_id | changed_values
            self._values = list(
                {value.normalized_text: value for values in self._values_by_id.values() for value in values}.values()
            )
