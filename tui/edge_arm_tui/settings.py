"""Settings dialog for the budget, decay profile, learning and chat model."""

from asyncio import to_thread
from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Grid, Horizontal
from textual.content import Content
from textual.widgets import Button, Input, Label, Select

from edge_arm import BudgetError, InputError, Settings, format_size, models
from edge_arm_tui import formatting
from edge_arm_tui.base_app import BaseApp
from edge_arm_tui.dialogs import ChoiceDialog, Dialog

_PROFILE_DESCRIPTIONS = {
    "conservative": "fades slowly",
    "balanced": "deletes only when room is needed",
    "aggressive": "deletes what has faded",
}


class SettingsValues(NamedTuple):
    budget: str
    profile: str
    learning: bool
    model: str


class SettingsDialog(Dialog[SettingsValues]):
    def __init__(self, values: SettingsValues, model_infos: list[models.ModelInfo]) -> None:
        super().__init__()
        profile_options = [(f"{name}: {description}", name) for name, description in _PROFILE_DESCRIPTIONS.items()]
        model_labels = {
            model_info.name: (
                f"{model_info.name}, {'here' if model_info.installed else f'{model_info.size_mb} MB to fetch'}"
            )
            for model_info in model_infos
        }
        model_labels = (
            {values.model: values.model or "not chosen yet"} | model_labels | {models.NO_MODEL: "none: memory alone"}
        )
        self._budget_input = Input(values.budget, compact=True)
        self._profile_select = Select(profile_options, value=values.profile, allow_blank=False, compact=True)
        self._learning_select = Select(
            [("on", True), ("off", False)], value=values.learning, allow_blank=False, compact=True
        )
        model_options = [(Content(label), name) for name, label in model_labels.items()]
        self._model_select = Select(model_options, value=values.model, allow_blank=False, compact=True)

    def compose(self) -> ComposeResult:
        with self.build_frame("Settings", "Tab moves · Esc closes"):
            with Grid(classes="form"):
                yield from (Label("Budget"), self._budget_input, Label("Profile"), self._profile_select)
                yield from (Label("Learning"), self._learning_select, Label("Chat model"), self._model_select)
            with Horizontal(classes="buttons"):
                yield Button("Save", compact=True)

    def on_button_pressed(self) -> None:
        profile, learning, model = self._profile_select.value, self._learning_select.value, self._model_select.value
        self.dismiss(SettingsValues(self._budget_input.value.strip(), str(profile), bool(learning), str(model)))

    on_input_submitted = on_button_pressed


async def change_settings(app: BaseApp) -> None:
    session = app.session
    stats, settings, model_infos = await to_thread(lambda: (session.bank.stats(), Settings.load(), models.available()))
    old_values = SettingsValues(
        format_size(stats.usage.budget), stats.profile, stats.learning, settings.chat_model or ""
    )
    chat_models, new_values, effects = (
        [model_info for model_info in model_infos if model_info.job == "chat"],
        old_values,
        None,
    )
    while effects is None:
        if (
            not (submitted_values := await app.push_screen_wait(SettingsDialog(new_values, chat_models)))
            or submitted_values == old_values
        ):
            return
        new_values, budget = (
            submitted_values,
            submitted_values.budget if submitted_values.budget != old_values.budget else None,
        )
        try:
            effects = formatting.format_maintenance_report(
                await to_thread(session.bank.configure, budget=budget, dry_run=True), dry_run=True
            )
        except (InputError, BudgetError) as error:
            app.show_notification(str(error), is_error=True)
    if new_values.profile == "aggressive" != old_values.profile:
        effects.append("This profile deletes what has faded, even while there is room.")
    if effects and await app.push_screen_wait(ChoiceDialog("Go ahead?", effects, "Cancel", "Change")) != "Change":
        return
    await to_thread(session.bank.configure, budget=budget, profile=new_values.profile, learning=new_values.learning)
    await app.refresh_from_store()
    if new_values.model != old_values.model:
        await to_thread(session.assistant.unload)  # Two loaded models may not fit in RAM.
        try:
            with app.show_activity("Changing the model"):
                await to_thread(models.use, new_values.model, session.report_progress)
        finally:
            await to_thread(session.assistant.unload)
            app.prepare_next_turn()
    app.show_notification("Settings saved.")
