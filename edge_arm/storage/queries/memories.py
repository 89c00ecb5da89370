"""Named queries on memories and their dependent rows."""

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import nullcontext
from itertools import islice

from edge_arm.storage.batch import Batch
from edge_arm.storage.database import build_in_sql, build_non_ascii_condition
from edge_arm.storage.rows import LessonRow, MemoryRow, SourceRow
from edge_arm.storage.store import Store

_MAX_PREFILTER_VALUES = 3
_REPLY_CONDITION = """contains(details, '"role":"assistant"')"""
_NON_ASCII_CONDITION = build_non_ascii_condition("text")


def get_latest_versions(store: Store, batch: Batch, ids: Iterable[int]) -> dict[int, MemoryRow]:
    """Return the memories with `ids`, keyed by id, with the changes in `batch` applied."""
    requested_ids = set(ids)
    pending_rows = {row.id: row for row in batch.get_rows(MemoryRow) if row.id in requested_ids}
    stored_rows = store.get_rows(
        MemoryRow, (id_ for id_ in requested_ids - pending_rows.keys() if (MemoryRow, id_) not in batch.deleted_keys)
    )
    return pending_rows | {row.id: row for row in stored_rows}


def select_referencing(store: Store, ids: Collection[int]) -> list[MemoryRow]:
    """Return the memories whose `replaces`, `replaced_by` or `conflict` references any of `ids`."""
    where = f"""
        WHERE CASE WHEN {_build_prefilter_condition("", ids)}
            AND (contains(details, '"replace') OR contains(details, '"conflict"')) THEN
            {build_in_sql(_extract_id("replaced_by"), ids)} OR {build_in_sql(_extract_id("conflict"), ids)}
            OR list_has_any((details->'replaces')::BIGINT[], from_json(?, '["BIGINT"]')) END
    """
    return store.select_rows(MemoryRow, where, json.dumps(list(ids))) if ids else []


def select_by_sources(store: Store, source_ids: Collection[int]) -> list[MemoryRow]:
    where = (
        f"""WHERE CASE WHEN contains(details, '"source"') THEN {build_in_sql(_extract_id("source"), source_ids)} END"""
    )
    return store.select_rows(MemoryRow, where) if source_ids else []


def select_used_source_ids(store: Store, *, excluded_ids: Collection[int] = ()) -> set[int]:
    """Return the source ids referenced by memories other than `excluded_ids`."""
    sql = f"""
        SELECT DISTINCT {_extract_id("source")} FROM memories
        WHERE contains(details, '"source"') AND ({build_in_sql("id", excluded_ids)}) IS NOT true
    """
    return {source_id for (source_id,) in store.execute(sql)}


def select_by_messages(store: Store, message_ids: Collection[int]) -> list[MemoryRow]:
    where = (
        f"WHERE CASE WHEN {_build_prefilter_condition('message', message_ids)} THEN "
        f"{build_in_sql(_extract_id('message'), message_ids)} END"
    )
    return store.select_rows(MemoryRow, where) if message_ids else []


def select_by_id_range(store: Store, ids: range) -> list[MemoryRow]:
    return store.select_rows(MemoryRow, "WHERE id >= ? AND id < ?", ids.start, ids.stop)


def select_by_time_range(
    store: Store, conversation: str | None, start_timestamp: float, end_timestamp: float
) -> list[MemoryRow]:
    where = """
        WHERE ($1::VARCHAR IS NULL OR (details->>'conversation') = $1)
        AND (details->>'at')::DOUBLE >= $2 AND (details->>'at')::DOUBLE < $3
    """
    return store.select_rows(MemoryRow, where, conversation, start_timestamp, end_timestamp)


def select_by_fingerprints(store: Store, fingerprints: Collection[int]) -> list[MemoryRow]:
    fingerprint_query = "SELECT id, unnest((details->'marks')::BIGINT[]) AS mark FROM memories"
    where = f"WHERE id IN (SELECT id FROM ({fingerprint_query}) WHERE {build_in_sql('mark', fingerprints)})"
    return store.select_rows(MemoryRow, where) if fingerprints else []


def select_by_text_pattern(store: Store, pattern: str) -> list[MemoryRow]:
    """Return the memories whose text matches the regular expression `pattern`, case-insensitively."""
    return store.select_rows(MemoryRow, "WHERE regexp_matches(text, ?, 'i')", pattern)


def select_by_any_field(store: Store, pattern: str) -> list[MemoryRow]:
    """Return the memories whose text or details (context text, speaker, conversation, ref) match `pattern`."""
    return store.select_rows(
        MemoryRow, "WHERE regexp_matches(text, $1, 'i') OR regexp_matches(details, $1, 'i')", pattern
    )


def select_by_texts(store: Store, texts: Collection[str]) -> list[MemoryRow]:
    where = """WHERE text IN (SELECT unnest(from_json(?, '["VARCHAR"]')))"""
    return store.select_rows(MemoryRow, where, json.dumps(list(texts))) if texts else []


def has_matching_row(store: Store, row_type: type[LessonRow | SourceRow], pattern: str) -> bool:
    """Return whether the text of any lesson, or the path of any source, matches `pattern`."""
    return bool(
        store.execute(f"SELECT 1 FROM {row_type.TABLE} WHERE regexp_matches({row_type.COLUMNS[1]}, ?, 'i')", pattern)
    )


def prefilter_replies_and_contexts(store: Store, pattern: str) -> list[MemoryRow]:
    """Return purge candidates whose reply or context text matches `pattern` case-insensitively or is non-ASCII."""
    where = f"""
        WHERE CASE WHEN {_REPLY_CONDITION} THEN regexp_matches(text, $1, 'i') OR {_NON_ASCII_CONDITION}
        WHEN contains(details, '"cue"')
        THEN regexp_matches(details->>'cue', $1, 'i') OR strlen(details) != length(details) END
    """
    return store.select_rows(MemoryRow, where, pattern)


def prefilter_parsed_rows(store: Store, pattern: str) -> list[MemoryRow]:
    """Return the parsed memories whose details, including referents, match `pattern` or are non-ASCII."""
    where = """
        WHERE CASE WHEN contains(details, '"clauses"')
        THEN regexp_matches(details, ?, 'i') OR strlen(details) != length(details) END
    """
    return store.select_rows(MemoryRow, where, pattern)


def select_by_organizer_category(
    store: Store, *categories: str, after_revision: int = -1, for_reminders: bool = False
) -> list[MemoryRow]:
    """Return the memories in `categories` changed after `after_revision`, of any status, oldest first.

    With `for_reminders`, return only memories that contain a reminder or an entry update.
    """
    conditions = " OR ".join(f"""contains(details, '"organized":"{category}"')""" for category in categories)
    if for_reminders:
        conditions = f"""({conditions}) AND (contains(details, '"reminder",') OR contains(details, '"updates":'))"""
    where = (
        f"""WHERE revision > {after_revision:d} AND CASE WHEN contains(details, '"organized"') THEN {conditions} END"""
    )
    rows = store.select_rows(MemoryRow, where)
    return sorted(rows, key=lambda row: row.id)


def select_unparsed_ids(store: Store) -> list[int]:
    """Return the ids of the user's statements that have not been parsed, oldest first."""
    sql = f"""
        SELECT list(id ORDER BY id) FROM memories
        WHERE NOT (contains(details, '"clauses":') OR contains(details, '"kind":"passage"') OR {_REPLY_CONDITION})
    """
    return list(store.execute(sql)[0][0] or ())


def select_possible_secrets(store: Store, label_pattern: str, after_revision: int) -> list[MemoryRow]:
    """Return the rows changed after `after_revision` that have a secret span or match `label_pattern`."""
    where = f"""
        WHERE revision > {after_revision:d} AND (contains(details, '["secret",') OR regexp_matches(text, ?, 'i'))
    """
    return store.select_rows(MemoryRow, where, f"(?:{label_pattern})s?(?:[^a-z]|$)")


def select_unchecked(store: Store) -> list[MemoryRow]:
    """Return the rows that were saved while the cross-encoder was unavailable, oldest first."""
    return store.select_rows(MemoryRow, """WHERE contains(details, '"needs_check":true') ORDER BY id""")


def get_vector_width(store: Store) -> int:
    """Return the dimension count of the stored vectors, or 0 if there are none."""
    records = store.execute("SELECT octet_length(vector) FROM memories WHERE octet_length(vector) > 0 LIMIT 1")
    return int(records[0][0]) if records else 0


def select_with_context_text(store: Store, conversations: Collection[str]) -> list[MemoryRow]:
    where = """
        WHERE CASE WHEN contains(details, '"cue"')
        THEN (details->>'conversation') IN (SELECT unnest(from_json(?, '["VARCHAR"]'))) END
    """
    return store.select_rows(MemoryRow, where, json.dumps(list(conversations))) if conversations else []


def get_sample_text(store: Store) -> str | None:
    records = store.execute("SELECT text FROM memories WHERE strlen(text) < 1000 LIMIT 1")
    return str(records[0][0]) if records else None


def select_all_ids(store: Store) -> set[int]:
    return set(store.execute("SELECT list(id) FROM memories")[0][0] or ())


def select_unembedded(store: Store) -> list[MemoryRow]:
    return store.select_rows(MemoryRow, "WHERE octet_length(vector) = 0")


def select_lessons(store: Store, memory_ids: Collection[int]) -> list[LessonRow]:
    return (
        store.select_rows(LessonRow, f"WHERE {build_in_sql(_extract_id('memory'), memory_ids)}") if memory_ids else []
    )


def prefilter_by_text(store: Store, pattern: str) -> list[MemoryRow]:
    """Return candidate memories whose text matches `pattern` case-insensitively or is non-ASCII."""
    return store.select_rows(MemoryRow, f"WHERE regexp_matches(text, ?, 'i') OR {_NON_ASCII_CONDITION}", pattern)


def select_texts(store: Store, *, non_ascii_only: bool = False) -> dict[int, str]:
    """Return the memory texts by id. With `non_ascii_only`, return only texts with non-ASCII letters or digits."""
    return dict(
        store.execute(f"SELECT id, text FROM memories WHERE {_NON_ASCII_CONDITION if non_ascii_only else 'true'}")
    )


def select_by_speakers(store: Store, speakers: list[str]) -> list[MemoryRow]:
    where = """WHERE CASE WHEN contains(details, '"speaker"') THEN list_contains(?, details->>'speaker') END"""
    return store.select_rows(MemoryRow, where, speakers) if speakers else []


def select_recently_written(store: Store, limit: int) -> list[MemoryRow]:
    """Return the `limit` most recently written memories, newest first."""
    records = store.execute(f"SELECT id FROM memories ORDER BY revision DESC, id DESC LIMIT {limit:d}")
    rows = {row.id: row for row in store.get_rows(MemoryRow, [id_ for (id_,) in records])}
    return [rows[id_] for (id_,) in records if id_ in rows]


def select_top_facts(store: Store, speaker: str | None, limit: int) -> list[MemoryRow]:
    """Return up to `limit` active facts of `speaker`: pinned first, then by importance, then newest first."""
    where = f"""
        WHERE contains(details, '"kind":"fact"') AND NOT contains(details, '"status":"')
        AND (details->>'speaker') IS NOT DISTINCT FROM ?::VARCHAR
        ORDER BY contains(details, '"pinned":true') DESC, (details->>'importance')::DOUBLE DESC,
        (details->>'at')::DOUBLE DESC, id LIMIT {limit:d}
    """
    return store.select_rows(MemoryRow, where, speaker)


def select_person_names(store: Store) -> list[tuple[str, str, int]]:
    """Return each person name in a fact or contact, with its resolved referent and its occurrence count.

    A noun after a possessive, such as "boyfriend" in "Ana's boyfriend", is not a name and is excluded. In a superseded
    memory, only a name adjacent to its description counts: "my son Owen lives in Cardiff" still identifies the son.
    """
    sql = r"""
        SELECT text[first + 1 : last], other, count(*) FROM (
            SELECT *, (mention->>1)::INT AS first, (mention->>2)::INT AS last, mention->>3 AS other FROM (
                SELECT text, contains(details, '"status":"') AS is_history,
                unnest(regexp_extract_all(details, ?))::JSON AS mention FROM memories
                WHERE contains(details, '["who",') AND contains(details, '"kind":')
                AND NOT contains(details, '"status":"released"')
            )
        )
        WHERE NOT regexp_matches(text[:first], '(?i)([''’]s|\bhis|\bher|\btheir) $')
        AND (NOT is_history OR (other != '' AND ends_with(rtrim(text[:first], ' ,'), other)))
        GROUP BY ALL ORDER BY ALL
    """
    return list(store.execute(sql, r'\["who",\d+,\d+,"(?:[^"\\]|\\.)*"\]'))


def select_recently_superseded(store: Store, limit: int) -> list[MemoryRow]:
    """Return up to `limit` superseded memories, ordered by successor id, descending."""
    where = (
        f"""WHERE contains(details, '"replaced_by":') ORDER BY {_extract_id("replaced_by")} DESC, id LIMIT {limit:d}"""
    )
    return store.select_rows(MemoryRow, where)


def select_essentials(store: Store) -> list[MemoryRow]:
    """Return the memories that the user added to the essentials."""
    return store.select_rows(MemoryRow, """WHERE contains(details, '"essential":true')""")


def select_imported_passages(store: Store) -> list[MemoryRow]:
    return store.select_rows(
        MemoryRow, """WHERE contains(details, '"kind":"passage"') AND contains(details, '"source":')"""
    )


def select_series(store: Store) -> list[MemoryRow]:
    """Return the imported events, tasks and birthdays."""
    return store.select_rows(MemoryRow, """WHERE contains(details, '"series":')""")


def count_by_source(store: Store) -> dict[int, int]:
    sql = (
        f"""SELECT {_extract_id("source")}, count(*) FROM memories WHERE contains(details, '"source":') GROUP BY ALL"""
    )
    return dict(store.execute(sql))


def map_statements_to_ids(store: Store) -> dict[tuple[str, float, str | None], int]:
    """Return the memory ids keyed by text, timestamp and speaker."""
    records = store.execute("SELECT text, (details->>'at')::DOUBLE, details->>'speaker', id FROM memories")
    return {(text, timestamp, speaker): id_ for text, timestamp, speaker, id_ in records}


def select_rows_without_text(store: Store) -> list[MemoryRow]:
    """Return every memory with empty text, for ranking. These rows must never be committed."""
    return store.select_rows(MemoryRow, omitted_columns=["text"])


def select_replies_without_text(store: Store) -> list[MemoryRow]:
    return store.select_rows(MemoryRow, f"WHERE {_REPLY_CONDITION}", omitted_columns=["text"])


def select_eviction_exempt_sizes(store: Store) -> dict[int, int]:
    """Return the sizes of the memories that are exempt from eviction, by id."""
    rows = store.select_rows(
        MemoryRow, """WHERE regexp_matches(details, '"(told|pinned|standing)":true')""", omitted_columns=["text"]
    )
    return {row.id: row.size for row in rows if row.is_eviction_exempt}


def select_consolidation_candidates(store: Store, min_use_count: int) -> list[MemoryRow]:
    """Return the unconsolidated memories with at least `min_use_count` days of use or spaced uses.

    A stored trace ends with those two counts and the consolidated flag.
    """
    usage_condition = "contains(details, ',false]') AND NOT contains(details, ',0,0,0,false]')"
    use_count_sql = "greatest((details->>'$.trace[#-3]')::INT, (details->>'$.trace[#-2]')::INT)"
    return store.select_rows(
        MemoryRow, f"WHERE CASE WHEN {usage_condition} THEN {use_count_sql} >= {min_use_count:d} END"
    )


def count_changed_since(store: Store, revision: int) -> int:
    return int(store.execute("SELECT count(*) FROM memories WHERE revision > ?", revision)[0][0])


def select_ids_changed_since(store: Store, revision: int) -> list[int]:
    return list(store.execute(f"SELECT list(id) FROM memories WHERE revision > {revision:d}")[0][0] or ())


def iter_changed_since(store: Store, revision: int, batch_size: int) -> Iterator[list[MemoryRow]]:
    """Yield the memories changed after `revision`, with vectors, in lists of `batch_size`.

    Exhaust the iterator inside a transaction, before any other query.
    """
    with store.database.limit_scan_memory() if revision < 0 else nullcontext():
        rows = store.database.iter_rows(MemoryRow, f"WHERE revision > {revision:d}")
        while chunk := list(islice(rows, batch_size)):
            yield chunk


def _build_prefilter_condition(field: str, numbers: Collection[int]) -> str:
    """Return a substring condition that skips JSON parsing for most rows, or "true" if there are many `numbers`."""
    key = f'"{field}":' if field else ""
    conditions = [f"contains(details, '{key}{number:d}')" for number in islice(numbers, _MAX_PREFILTER_VALUES)]
    return f"({' OR '.join(conditions)})" if 0 < len(numbers) <= _MAX_PREFILTER_VALUES else "true"


def _extract_id(field: str) -> str:
    return f"(details->>'{field}')::BIGINT"
