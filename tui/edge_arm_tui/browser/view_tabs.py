"""Secondary tab row that switches between the three views of the Memory tab."""

from edge_arm_tui.top_bar import TabRow

VIEW_LABELS = {"memories": "All", "replaced": "Recently replaced", "overview": "Overview"}


def build_view_tabs(current_view: str) -> TabRow:
    return TabRow(VIEW_LABELS, current_view, id="views")
