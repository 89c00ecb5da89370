"""The markers by which importers recognize edge-arm's own exports."""

EXPORT_KEY = "edge_arm_export"
"""The key in the header line of a JSON Lines export. Its value is the format version."""
CALENDAR_PRODUCT_ID = "-//edge-arm//agenda//EN"
CALENDAR_UID_SUFFIX = "@edge-arm"
PERSON_PAGE_MARKER = "<!-- Exported by edge-arm -->"
