"""The store's schema migrations. Migration n upgrades format n - 1 to n, and a new store applies all of them.

Never edit a released migration; add a new one. Content columns are uncompressed, because otherwise a byte scan could
not detect their text and erasure verification would be meaningless. A migration must not increase the rows' charged
size, since the store may be full.
"""

_NO_CODEC = "USING COMPRESSION uncompressed"
_KEYS = "id BIGINT NOT NULL, size INTEGER NOT NULL, revision BIGINT NOT NULL"

MIGRATIONS = [
    f"""
    CREATE TABLE meta (key VARCHAR NOT NULL, value VARCHAR {_NO_CODEC});
    CREATE TABLE memories ({_KEYS}, text VARCHAR {_NO_CODEC}, vector BLOB {_NO_CODEC}, details VARCHAR {_NO_CODEC});
    CREATE TABLE lessons ({_KEYS}, text VARCHAR {_NO_CODEC}, vector BLOB {_NO_CODEC}, details VARCHAR {_NO_CODEC});
    CREATE TABLE messages (
        {_KEYS}, text VARCHAR {_NO_CODEC}, conversation VARCHAR {_NO_CODEC}, mark BIGINT, source BIGINT,
        details VARCHAR {_NO_CODEC}
    );
    CREATE TABLE sources ({_KEYS}, path VARCHAR {_NO_CODEC}, details VARCHAR {_NO_CODEC});
    CREATE TABLE events ({_KEYS}, memory BIGINT, details VARCHAR {_NO_CODEC});
    CREATE TABLE tombstones (mark BIGINT NOT NULL);
    """,
    f"""
    ALTER TABLE tombstones RENAME TO marks;
    CREATE TABLE tombstones ({_KEYS}, mark BIGINT, details VARCHAR);
    INSERT INTO tombstones SELECT row_number() OVER (), 9, 0, mark, '{{}}' FROM marks;
    DROP TABLE marks;
    INSERT INTO meta
        SELECT 'clock', json_object('last', (details->'trace'->>0)::BIGINT) FROM memories
        WHERE id = (SELECT max(id) FROM memories);
    """,
    # Format 3 adds only JSON fields with defaults. The version bump stops older releases from dropping them.
    "SELECT 1",
]
