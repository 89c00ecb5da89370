"""Find the imported files that must be re-imported before a question is answered."""

from collections.abc import Collection

from edge_arm.relations.views import is_stale
from edge_arm.storage import source_paths
from edge_arm.storage.store import Store

_STRUCTURED_SUFFIXES = (".ics", ".ical", ".vcf", ".vcard", ".csv", ".tsv")
_MAX_REFRESH_BYTES = 20_000_000
"""Size limit for re-importing a file during a query. Larger files are re-imported by `sync`."""


def find_modified_paths(store: Store, paths: Collection[str], *, include_structured: bool) -> list[str]:
    """Return the `paths` whose files were modified since import, excluding deleted files.

    With `include_structured`, also check all calendars, address books and tables.
    """
    sources = store.get_sources().values() if paths or include_structured else ()
    requested_sources = (
        row
        for row in sources
        if row.path in paths or (include_structured and row.path.lower().endswith(_STRUCTURED_SUFFIXES))
    )
    stale_sources = (
        row for row in requested_sources if not row.is_undone and row.version[0] < _MAX_REFRESH_BYTES and is_stale(row)
    )
    return [row.path for row in stale_sources if (path := source_paths.resolve_source_file(row)) and path.is_file()]
