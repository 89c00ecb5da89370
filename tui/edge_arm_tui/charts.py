"""Text charts drawn with Unicode block characters, readable without color."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from itertools import accumulate

from edge_arm import Stats

_VERTICAL_BLOCKS = " ▁▂▃▄▅▆▇█"
_HORIZONTAL_BLOCKS = " ▏▎▍▌▋▊▉"
_FORECAST_SECONDS = 30 * 86_400


def render_bar_chart(
    values: Mapping[str, int], width: int, format_value: Callable[[int], str] = "{:,}".format
) -> list[str]:
    name_width, label_width = (
        max(map(len, values), default=0),
        max((len(format_value(bar_value)) for bar_value in values.values()), default=0),
    )
    plot_width, max_value = max(width - name_width - label_width - 2, 1), max([1, *values.values()])
    lines = []
    for name, value in values.items():
        full_blocks, remainder_eighths = divmod(max(round(8 * plot_width * value / max_value), value > 0), 8)
        lines.append(
            (
                f"{name:<{name_width}} {format_value(value):>{label_width}} "
                f"{'█' * full_blocks}{_HORIZONTAL_BLOCKS[remainder_eighths]}"
            ).rstrip()
        )
    return lines


def render_column_chart(values: Sequence[int], width: int, height: int, axis_labels: tuple[str, str]) -> list[str]:
    """Render `values` as columns across `width`, with a y-axis on the left and `axis_labels` under both ends."""
    max_value = max([1, *values])
    top_label = f"{max_value:,}"
    plot_width = max(width - len(top_label) - 1, 1)
    if (column_width := plot_width // len(values)) > 0:
        fractions = [
            fraction
            for value in values
            for fraction in [value / max_value] * max(column_width - 1, 1) + [0] * (column_width > 1)
        ]
    else:
        fractions = [values[(i + 1) * len(values) // plot_width - 1] / max_value for i in range(plot_width)]
    return [
        *_render_plot(fractions, max(height - 1, 1), top_label),
        " " * (len(top_label) + 1) + _justify_labels(*axis_labels, len(fractions)),
    ]


def render_gauge(fraction: float, width: int) -> tuple[str, str]:
    """Return the filled and empty segments of a gauge of `width` characters at `fraction`."""
    filled_width = min(round(fraction * width), width)
    return "━" * filled_width, "┈" * (width - filled_width)


def get_level_block(fraction: float) -> str:
    return _VERTICAL_BLOCKS[max(round(fraction * 8), 1)]


def count_strength_bands(stats: Stats) -> dict[str, int]:
    return {f"{i / 10:.1f}–{(i + 2) / 10:.1f}": sum(stats.strengths[i : i + 2]) for i in range(8, -1, -2)}


def render_growth_chart(counts_by_month: Mapping[str, int], width: int, height: int) -> list[str]:
    """Render the cumulative total of `counts_by_month`, including the months that have no count."""
    counts_by_month_index = {12 * int(month[:4]) + int(month[5:]): count for month, count in counts_by_month.items()}
    cumulative_counts = list(
        accumulate(
            counts_by_month_index.get(month, 0)
            for month in range(min(counts_by_month_index), max(counts_by_month_index) + 1)
        )
    )
    return render_column_chart(
        cumulative_counts,
        width,
        height,
        (min(counts_by_month), max(counts_by_month) if len(cumulative_counts) > 1 else ""),
    )


def render_strength_curve(
    points: Sequence[tuple[datetime, float]], access_times: Sequence[datetime], width: int, height: int = 4
) -> list[str]:
    """Plot strength from 0 to 1, with ▲ under each of `access_times`.

    The last 30 days are a forecast, with a dotted axis.
    """
    plot_width = max(width - 2, 10)
    start_timestamp, end_timestamp = points[0][0].timestamp(), points[-1][0].timestamp()

    def to_column(timestamp: float) -> int:
        return round((timestamp - start_timestamp) / (end_timestamp - start_timestamp) * (plot_width - 1))

    values_by_column = {
        to_column(timestamp.timestamp()): value for timestamp, value in sorted(points, key=lambda point: point[1])
    }
    values = [
        max(values_by_column[max(column_index for column_index in values_by_column if column_index <= i)], 0.001)
        for i in range(plot_width)
    ]
    today_column, access_columns = (
        to_column(end_timestamp - _FORECAST_SECONDS),
        {to_column(timestamp.timestamp()) for timestamp in access_times},
    )
    axis = "".join(
        "▲"
        if column_index in access_columns
        else "┬"
        if column_index == today_column
        else "┄"
        if column_index > today_column
        else "─"
        for column_index in range(plot_width)
    )
    legend = _justify_labels(f"{points[0][0]:%-d %b %Y}", "▲ used  ┄ next 30 days", plot_width)
    return [*_render_plot(values, height, "1"), f" └{axis}", f"  {legend}"]


def _render_plot(fractions: Sequence[float], height: int, top_label: str) -> list[str]:
    eighths = [max(round(fraction * height * 8), fraction > 0) for fraction in fractions]
    return [
        f"{top_label if row == height - 1 else '' if row else '0':>{len(top_label)}}│"
        + "".join(_VERTICAL_BLOCKS[min(max(level - 8 * row, 0), 8)] for level in eighths)
        for row in reversed(range(height))
    ]


def _justify_labels(left_label: str, right_label: str, width: int) -> str:
    return f"{left_label} {right_label:>{max(width - len(left_label) - 1, 0)}}"
