"""Detail pane of a memory: version history, retention reasons, strength curve, context and lessons."""

from textual.content import Content

from edge_arm import Explanation
from edge_arm_tui import charts, formatting, labels
from edge_arm_tui.labels import MUTED_STYLE, style_muted


def build_heading(text: str) -> Content:
    return Content.styled(f"\n{text}", labels.HEADING_STYLE)


def render_explanation(explanation: Explanation, width: int, revealed: bool) -> Content:
    if not (memory := explanation.memory):
        return Content(str(explanation))
    metadata = [
        f"#{memory.id}",
        labels.KIND_LABELS[memory.kind],
        *labels.get_tags(memory),
        labels.format_origin(memory),
    ]
    metadata += [f"about {labels.format_date(memory.about)}"] if memory.about else []
    display_text = labels.format_record_text(memory, revealed, 2000)
    is_masked = display_text != labels.format_record_text(memory, True, 2000)
    parts = [Content.styled(display_text, "bold"), style_muted(" · ".join([*metadata, *["^R reveals it"] * is_masked]))]
    history_index = next((index for index, record in enumerate(explanation.history) if record.id == memory.id), 0)
    for label, versions in (
        ("Replaced by", explanation.history[history_index + 1 :]),
        ("It replaced", explanation.history[:history_index][::-1]),
    ):
        parts += [
            Content.assemble(
                (f"{label} ", "$text-accent"),
                labels.format_record_text(record, revealed),
                (f"  {labels.format_origin(record)}", MUTED_STYLE),
            )
            for record in versions
        ]
    parts += [build_heading("Why it is kept"), *map(Content, explanation.reasons), build_heading("Strength")]
    *plot_rows, axis, legend = charts.render_strength_curve(explanation.curve, explanation.uses, width)
    forecast_offset = axis.find("┄") % (len(axis) + 1)
    parts += [Content.styled(row, "$text-primary").stylize("dim", forecast_offset) for row in plot_rows]
    parts += [style_muted(axis), style_muted(legend)]
    if revealed and any(message.text != memory.text for message in explanation.context):
        context_messages = [
            (record.speaker or ("you" if record.role == "user" else "assistant"), record.text)
            for record in explanation.context
        ]
        parts += [
            build_heading("In context"),
            *(Content(formatting.truncate_to_line(f"{speaker}: {text}", 400)) for speaker, text in context_messages),
        ]
    elif any(message.text != memory.text for message in explanation.context):
        parts += [build_heading("In context"), style_muted("^R shows the messages around it.")]
    if explanation.lessons:
        parts += [
            build_heading("Learned (l undoes it)"),
            *(Content(f"It {formatting.format_lesson(record)}") for record in explanation.lessons),
        ]
    return Content("\n").join(parts)
