"""Named queries on messages, which are not cached in RAM."""

import json
from collections import defaultdict
from collections.abc import Iterable

from edge_arm.records import Conversation
from edge_arm.storage.database import build_in_sql, build_non_ascii_condition
from edge_arm.storage.queries import memories
from edge_arm.storage.rows import MessageRow, to_datetime
from edge_arm.storage.store import Store

_JSON_LIST_SUBQUERY = """(SELECT unnest(from_json(?, '["VARCHAR"]')))"""
_MAX_TITLE_LENGTH = 80
_SPEAKER_SQL = """CASE WHEN contains(details, '"speaker"') THEN details->>'speaker' END"""


def get_last_message(store: Store, conversation: str) -> MessageRow | None:
    # During a chat the message is in a recent commit, which avoids a table scan.
    for batch in reversed(store.get_recent_commits()):
        rows = [row for row in batch.get_rows(MessageRow) if row.conversation == conversation]
        if rows and rows[-1].id == store.get_highest_ids()[MessageRow.TABLE]:
            return rows[-1]
        if batch.get_deleted_ids(MessageRow):
            break
    return next(iter(select_by_conversation(store, conversation, 1)), None)


def select_last_per_conversation(store: Store, conversations: Iterable[str]) -> list[MessageRow]:
    where = (
        f"WHERE id IN (SELECT max(id) FROM messages WHERE conversation IN {_JSON_LIST_SUBQUERY} GROUP BY conversation)"
    )
    return store.select_rows(MessageRow, where, json.dumps(list(conversations)))


def select_by_conversation(store: Store, conversation: str | None, limit: int) -> list[MessageRow]:
    """Return the last `limit` messages of `conversation`, oldest first."""
    where = f"WHERE conversation IS NOT DISTINCT FROM ? ORDER BY id DESC LIMIT {limit:d}"
    return store.select_rows(MessageRow, where, conversation)[::-1]


def select_filtered_ids(
    store: Store, source_ids: list[int] | None, conversation: str | None, start_timestamp: float, end_timestamp: float
) -> list[int]:
    records = store.execute(
        f"""
        SELECT id FROM messages WHERE {"true" if source_ids is None else build_in_sql("source", source_ids)}
        AND ($1::VARCHAR IS NULL OR conversation = $1)
        AND (details->>'at')::DOUBLE >= $2 AND (details->>'at')::DOUBLE < $3
        """,
        conversation,
        start_timestamp,
        end_timestamp,
    )
    return [id_ for (id_,) in records]


def prefilter_messages(store: Store, pattern: str | None, memory_ids: list[int]) -> list[MessageRow]:
    """Return purge candidates: messages that match `pattern`, are non-ASCII, or were based on any of `memory_ids`.

    Matching is case-insensitive. If `pattern` is None, only `memory_ids` is used.
    """
    where = f"""
        WHERE $1::VARCHAR IS NOT NULL AND (regexp_matches(text, $1, 'i') OR {build_non_ascii_condition("text")})
        OR CASE WHEN contains(details, '"drew_on"')
           THEN list_has_any((details->'drew_on')::BIGINT[], from_json($2, '["BIGINT"]')) END
    """
    return store.select_rows(MessageRow, where, pattern, json.dumps(memory_ids))


def select_replies(store: Store, messages: list[MessageRow]) -> list[MessageRow]:
    """Return the assistant's reply to each of `messages`.

    Without a conversation, the reply is the row with the next id.
    """
    reply_keys = {(message.conversation, message.turn + 1) for message in messages if message.conversation}
    next_id_condition = build_in_sql("id", (message.id + 1 for message in messages if not message.conversation))
    where = f"""
        WHERE (conversation IN {_JSON_LIST_SUBQUERY} OR {next_id_condition})
        AND contains(details, '"role":"assistant"')
    """
    rows = store.select_rows(MessageRow, where, json.dumps(list({conversation for conversation, _ in reply_keys})))
    return [row for row in rows if not row.conversation or (row.conversation, row.turn) in reply_keys]


def select_by_column(store: Store, column: str, values: Iterable[int]) -> list[MessageRow]:
    value_list = list(values)
    return store.select_rows(MessageRow, f"WHERE {build_in_sql(column, value_list)}") if value_list else []


def select_by_any_field(store: Store, pattern: str) -> list[MessageRow]:
    """Return the messages whose text, conversation or details match `pattern`, case-insensitively."""
    conditions = (f"regexp_matches({column}, $1, 'i')" for column in ("text", "conversation", "details"))
    return store.select_rows(MessageRow, f"WHERE {' OR '.join(conditions)}", pattern)


def select_by_prefix(store: Store, texts: Iterable[str], length: int) -> list[MessageRow]:
    """Return the messages whose first `length` characters equal those of any of `texts`."""
    prefixes_json = json.dumps([text[:length] for text in texts])
    return store.select_rows(MessageRow, f"WHERE left(text, {length:d}) IN {_JSON_LIST_SUBQUERY}", prefixes_json)


def select_fingerprints(store: Store) -> set[int]:
    return {fingerprint for (fingerprint,) in store.execute("SELECT mark FROM messages")}


def select_used_source_ids(store: Store, *, excluded_ids: Iterable[int] = ()) -> set[int]:
    """Return the source ids referenced by messages other than `excluded_ids`."""
    sql = (
        f"SELECT DISTINCT source FROM messages WHERE source IS NOT NULL AND "
        f"({build_in_sql('id', excluded_ids)}) IS NOT true"
    )
    return {source_id for (source_id,) in store.execute(sql)}


def select_speakers(store: Store) -> list[str]:
    return [name for (name,) in store.execute(f"SELECT DISTINCT {_SPEAKER_SQL} FROM messages") if name]


def select_by_speakers(store: Store, names: list[str]) -> list[MessageRow]:
    return store.select_rows(MessageRow, f"WHERE list_contains(?, {_SPEAKER_SQL})", names) if names else []


def select_with_adjacent(store: Store, message_id: int, conversation: str | None) -> list[MessageRow]:
    """Return the message `message_id` with the previous and next messages of `conversation`."""
    rows = select_by_column(store, "id", [message_id])
    for direction_clause in ("id < ? ORDER BY id DESC", "id > ? ORDER BY id") if rows and conversation else ():
        rows += store.select_rows(
            MessageRow, f"WHERE conversation = ? AND {direction_clause} LIMIT 1", conversation, message_id
        )
    return sorted(rows, key=lambda row: row.id)


def list_conversations(store: Store, search_text: str, limit: int) -> list[Conversation]:
    """Return up to `limit` conversations that contain `search_text`, newest first, with imported ones last."""
    records = store.execute(
        f"""
        SELECT conversation, arg_min(text[:{2 * _MAX_TITLE_LENGTH}], id),
            arg_max(details->>'at', id)::DOUBLE, count(*), min(id)
        FROM messages WHERE conversation IS NOT NULL GROUP BY conversation
        HAVING bool_or(contains(lower(text), lower(?)))
        ORDER BY bool_or(source IS NULL) DESC, max(id) DESC LIMIT {limit:d}
        """,
        search_text,
    )
    rows_by_first_message = defaultdict(list)
    for row in memories.select_by_messages(store, [first_message_id for *_, first_message_id in records]):
        rows_by_first_message[row.message].append(row)
    summaries = []
    for id_, text_prefix, timestamp, message_count, first_message_id in records:
        secrets = tuple(
            secret for row in rows_by_first_message[first_message_id] for secret in row.annotated_text.get_secrets()
        )
        is_hidden = any(row.hidden for row in rows_by_first_message[first_message_id])
        summaries.append(
            Conversation(
                id_,
                _build_title(text_prefix, secrets),
                to_datetime(timestamp).astimezone(),
                message_count,
                is_hidden,
                secrets,
            )
        )
    return summaries


def _build_title(text: str, secrets: Iterable[str]) -> str:
    """Truncate `text` to a title that never ends inside any of `secrets`, since a partial secret cannot be masked."""
    starts = ((text.find(secret[:_MAX_TITLE_LENGTH]), secret) for secret in secrets)
    return text[
        : min(
            [
                _MAX_TITLE_LENGTH,
                *(start for start, secret in starts if 0 <= start < _MAX_TITLE_LENGTH < start + len(secret)),
            ]
        )
    ]


def select_ids_in_range(store: Store, ids: range) -> list[int]:
    return [id_ for (id_,) in store.execute("SELECT id FROM messages WHERE id >= ? AND id < ?", ids.start, ids.stop)]
