"""Load the partially labeled training data: this directory's older files and the public data sets."""

import json
from pathlib import Path

from benchmarks.overlap import iter_strings, normalize_case_text
from edge_arm.nlu import labels

TRAINING_DIRECTORY = Path(__file__).parent
STATEMENT_INTENTS = set(labels.STATEMENT_INTENTS) - {"correct"}
PERSONAL_QUESTION_INTENTS = set(labels.QUESTION_INTENTS)
GENERAL_INTENTS = {"general", "advice", "calculate", "ask_date", "chat", "greet", "farewell", "help"}
_DATASET_LABELS_BY_INTENTS = {
    "general": """
        definition recipe tell_joke fun_fact spelling translate nutrition_info calories cook_time ingredients_list
        ingredient_substitution food_last meaning_of_life oil_change_how jump_start plug_type qa_definition qa_factoid
        cooking_recipe general_joke
    """,
    "general advice": "meal_suggestion travel_suggestion restaurant_suggestion recommendation_movies weather vaccines",
    "general chat help": """
        are_you_a_bot what_is_your_name who_made_you what_are_your_hobbies do_you_have_pets how_old_are_you
    """,
    "chat": "thank_you general_praise",
    "greet": "greeting",
    "farewell": "goodbye",
    "help": "what_can_i_ask_you",
    "yes chat": "yes",
    "no chat": "no",
    "ask": "user_name",
    "calculate": "calculator measurement_conversion qa_maths",
    "ask_date": "date time datetime_query",
    "ask_list": "shopping_list",
    "ask_tasks": "todo_list",
    "ask_list ask_tasks": "lists_query",
    "list_add list_remove list_clear list_done": "shopping_list_update",
    "task_add list_remove list_clear list_done": "todo_list_update",
    "list_add task_add": "lists_createoradd",
    "list_remove list_clear": "lists_remove",
    "ask_reminders": "reminder",
    "remind": "reminder_update alarm_set",
    "ask_agenda ask_next ask": "calendar meeting_schedule calendar_query",
    "event remind": "calendar_set",
    "event_cancel list_remove list_clear": "calendar_remove",
    "ask_total": "spending_history",
}
"""Maps space-separated parser intents to the data set labels for which those intents are acceptable."""


def read_tsv(path):
    return [line.split("\t") for line in path.read_text("utf-8").splitlines()[1:]]


def read_jsonl_files(pattern):
    return [
        json.loads(line)
        for path in sorted(TRAINING_DIRECTORY.glob(pattern))
        for line in path.read_text("utf-8").splitlines()
    ]


def load_personas():
    return [json.loads(path.read_text("utf-8")) for path in sorted(TRAINING_DIRECTORY.glob("personas/*.json"))]


def load_requests(data_directory):
    """Return (text, acceptable intents) pairs from the training splits of CLINC150 and HWU64."""
    intents_by_label = {
        dataset_label: set(intent_names.split())
        for intent_names, dataset_labels in _DATASET_LABELS_BY_INTENTS.items()
        for dataset_label in dataset_labels.split()
    }
    rows = (
        row for name in ("clinc_train.tsv", "hwu_train.tsv") for row in read_tsv(data_directory / "requests" / name)
    )
    return [
        (text, intents_by_label[dataset_label]) for dataset_label, text, *_ in rows if dataset_label in intents_by_label
    ]


def load_memora_messages(data_directory):
    """Return (message, is fact) pairs for the user messages of the first Memora persona only."""
    sessions = min((data_directory / "memora" / "monthly").glob("*/sessions.jsonl")).read_text("utf-8").splitlines()
    turns = (turn for line in sessions for turn in json.loads(line)["conversation"])
    return [(turn["message"], bool(turn.get("share_memory"))) for turn in turns if turn["speaker"] == "user_agent"]


def build_evaluation_filter(data_directory):
    """Return a predicate for whether a text is an evaluation case, which a template may generate by coincidence."""
    cases = set(
        map(
            normalize_case_text,
            iter_strings(json.loads((data_directory / "everyday/everyday.json").read_text("utf-8"))),
        )
    )
    return lambda text: normalize_case_text(text) in cases
