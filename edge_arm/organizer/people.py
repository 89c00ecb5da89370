"""List the people and pets mentioned in memories, and collect the stored data about each."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from edge_arm.errors import InputError
from edge_arm.nlu import rules
from edge_arm.nlu.aliases import NameKey, normalize_name
from edge_arm.organizer.organizer import Organizer
from edge_arm.records import Entry, Memory
from edge_arm.relations.views import MemoryConverter
from edge_arm.retrieval import alias_lookup
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.storage.clock import Clock
from edge_arm.storage.queries import memories
from edge_arm.storage.store import Store
from edge_arm.text.synonyms import RELATIONSHIP_TERMS
from edge_arm.text.tokens import extract_terms

_MAX_CARD_MEMORIES = 300
"""The maximum number of memories per lookup for a `PersonCard`. The newest are used."""


@dataclass(frozen=True)
class Person:
    name: str
    other_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class PersonCard:
    """The data about one person. If a memory mentions several people, its `text` is the relevant excerpt."""

    person: Person
    facts: tuple[Memory, ...]
    dates: tuple[Entry, ...]
    history: tuple[Memory, ...]
    sources: tuple[str, ...]
    """The paths of the files from which any of the memories were imported."""


class PersonDirectory:
    def __init__(self, store: Store, index_manager: IndexManager, clock: Clock, organizer: Organizer) -> None:
        self._store, self._index_manager, self._clock, self._organizer = store, index_manager, clock, organizer

    def list_people(self) -> list[Person]:
        """Return all people in alphabetical order.

        A description such as "the man" is included only if it recurs or is linked to a name.
        """
        counts, spellings, alias_keys = (
            Counter[NameKey](),
            dict[NameKey, str](),
            defaultdict[NameKey, set[NameKey]](set),
        )
        with self._index_manager.lock_index() as index:
            speakers = [(speaker, "", count) for speaker, count in index.speakers.items()]
        for name, alias, count in (*memories.select_person_names(self._store), *speakers):
            keys = [normalize_name(spelling) for spelling in (name, alias) if extract_terms(spelling)]
            for spelling in (spelling for spelling in (name, alias) if extract_terms(spelling)):
                existing_spelling = spellings.setdefault(normalize_name(spelling), spelling)
                spellings[normalize_name(spelling)] = (
                    spelling if existing_spelling.islower() and not spelling.islower() else existing_spelling
                )
            counts.update(dict.fromkeys(keys, count))
            for key in keys:
                alias_keys[key].update(alias_key for alias_key in keys if alias_key != key)
        _link_first_names(spellings, alias_keys)
        merged_keys, people = set[NameKey](), []
        for key in sorted(
            spellings, key=lambda key: (not rules.is_proper_name(spellings[key]), -len(key), -counts[key])
        ):
            is_person = (
                rules.is_proper_name(spellings[key])
                or alias_keys[key]
                or counts[key] > 1
                or not RELATIONSHIP_TERMS.isdisjoint(key)
            )
            if key not in merged_keys and is_person:
                other_keys = alias_keys[key].union(
                    *(
                        alias_keys[alias_key]
                        for alias_key in alias_keys[key]
                        if rules.is_proper_name(spellings[alias_key])
                    )
                ) - {key}
                merged_keys |= other_keys
                name = (
                    spellings[key].title()
                    if spellings[key].islower() and rules.is_proper_name(spellings[key])
                    else spellings[key]
                )
                people.append(
                    Person(
                        name[0].upper() + name[1:],
                        tuple(sorted(_lowercase_leading_stop_word(spellings[alias_key]) for alias_key in other_keys)),
                    )
                )
        return sorted(people, key=lambda person: person.name.casefold())

    def find_person(self, name: str) -> Person:
        people, key = self.list_people(), normalize_name(name)
        matches = [person for person in people if key == normalize_name(person.name)]
        matches = matches or [person for person in people if key in map(normalize_name, person.other_names)]
        matches = matches or [person for person in people if key and key < normalize_name(person.name)]
        if len(matches) > 1:
            raise InputError(
                f"{name!r} could be {' or '.join(person.name for person in matches[:5])}. Give the whole name."
            )
        if not matches:
            raise InputError(f"I know nobody called {name!r}. The People tab of the app lists those that I know.")
        return matches[0]

    def build_person_card(self, person: Person) -> PersonCard:
        names, converter = [person.name, *person.other_names], MemoryConverter(self._store, self._clock)
        with self._index_manager.lock_index() as index:
            rows = index.get_rows(
                sorted({id_ for name in names for id_ in alias_lookup.find_by_terms(index, name)})[-_MAX_CARD_MEMORIES:]
            )
        rows = [row for row in rows if row.role == "user" and row.kind != "episode" and not row.table_amounts]
        excerpts_by_id = {
            row.id: (row, row.annotated_text.build_excerpt(statements))
            for row, statements in alias_lookup.select_statements_about(rows, names[0], names[1:])
        }
        authored_rows = [
            row
            for row in rows
            if row.kind == "passage" and normalize_name(row.context_text) == normalize_name(person.name)
        ]
        authored_rows += [
            row for row in memories.select_by_speakers(self._store, names)[-_MAX_CARD_MEMORIES:] if row.kind == "fact"
        ]
        excerpts_by_id |= {row.id: (row, row.annotated_text) for row in authored_rows}
        person_memories = [
            replace(converter(row), text=excerpt.text) for _, (row, excerpt) in sorted(excerpts_by_id.items())
        ]
        now, entry_collection = self._organizer.now(), self._organizer.get_entry_collection()
        entry_states = (
            entry_state
            for entry_state in entry_collection.get_all_states()
            if entry_state.row.id in excerpts_by_id and entry_state.is_open
        )
        dates = sorted(
            filter(None, (entry_state.get_next_occurrence(now) for entry_state in entry_states)),
            key=lambda entry: entry.start or now,
        )
        sources_by_id = self._store.get_sources()
        return PersonCard(
            person,
            tuple(memory for memory in person_memories if memory.status in ("active", "stale")),
            tuple(self._organizer.annotate_secrets(dates)),
            tuple(memory for memory in person_memories if memory.status == "superseded"),
            tuple(
                sorted(
                    {
                        sources_by_id[row.source].path
                        for row, _ in excerpts_by_id.values()
                        if row.source and row.source in sources_by_id
                    }
                )
            ),
        )


def _lowercase_leading_stop_word(name: str) -> str:
    return name[0].lower() + name[1:] if not extract_terms(name.split()[0]) else name


def _link_first_names(spellings: dict[NameKey, str], alias_keys: dict[NameKey, set[NameKey]]) -> None:
    """Link a first name to its full name if that is unique, such as "Marta" to "Marta Quill"."""
    full_keys_by_first_name = defaultdict(list)
    for key, name in spellings.items():
        if len(key) > 1 and name.istitle() and rules.is_proper_name(name):
            full_keys_by_first_name[normalize_name(name.split()[0])].append(key)
    for first_name_key, keys in full_keys_by_first_name.items():
        if first_name_key in spellings and len(keys) == 1:
            alias_keys[first_name_key].add(keys[0])
            alias_keys[keys[0]].add(first_name_key)
