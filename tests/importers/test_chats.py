"""Parsing of chat assistant exports and of the generic message format."""

import json
import time
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.importers.formats import chat_json
from edge_arm.importers.formats.base import ChatMessage, Document, FileParseError
from tests.importers.samples import (
    START_TIME,
    build_chatgpt_chat,
    build_claude_chat,
    build_open_webui_chat,
    build_zip,
    list_item_texts,
    parse_content,
    to_jsonl,
)

parametrize_export_formats = pytest.mark.parametrize(
    "make", [build_chatgpt_chat, build_claude_chat, build_open_webui_chat]
)


def get_message_nodes(chat):
    if "chat_messages" in chat:
        return {message["uuid"]: message for message in chat["chat_messages"]}
    return chat.get("mapping") or chat["chat"]["history"]["messages"]


@parametrize_export_formats
def test_roles_timestamps_and_ids_are_parsed(make):
    assert parse_content("a.json", [make("a", "I keep bees.", "How many hives?")]) == [
        ChatMessage("I keep bees.", "user", None, START_TIME, "a", "a0"),
        ChatMessage("How many hives?", "assistant", None, START_TIME + timedelta(minutes=1), "a", "a1"),
    ]


@parametrize_export_formats
def test_timestamps_use_local_time_zone(make):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        [entry] = parse_content("a.json", [make("a", "Dentist was yesterday.")])
    time.tzset()
    assert entry.timestamp.isoformat() == "2024-03-13T03:30:00+09:00"


@parametrize_export_formats
def test_conversation_is_parsed_from_single_object_or_json_lines(make):
    assert list_item_texts(parse_content("a.json", make("a", "One."))) == ["One."]
    assert list_item_texts(parse_content("a.json", to_jsonl(make("a", "One."), make("b", "Two.")))) == ["One.", "Two."]


@parametrize_export_formats
def test_abandoned_branch_is_omitted(make):
    chat = make("a", "Hello.", "Hi.", "I live in Ghent.")
    abandoned_node = json.loads(
        json.dumps(get_message_nodes(chat)["a2"]).replace("Ghent", "Gent").replace('"a2"', '"old"')
    )
    if make is build_claude_chat:
        chat["chat_messages"].insert(2, abandoned_node)
    else:
        get_message_nodes(chat)["old"] = abandoned_node
    assert list_item_texts(parse_content("a.json", [chat])) == ["Hello.", "Hi.", "I live in Ghent."]


def test_null_node_is_skipped():
    chat = build_chatgpt_chat("a", "One.", "Two.", "Three.")
    chat["mapping"]["a1"] = None
    assert list_item_texts(parse_content("a.json", [chat])) == ["One.", "Three."]


def test_parent_cycle_is_traversed_once():
    chat = build_chatgpt_chat("a", "One.", "Two.")
    chat["mapping"]["a0"]["parent"] = "a1"
    assert list_item_texts(parse_content("a.json", [chat])) == ["One.", "Two."]


def test_audio_transcription_is_kept_and_images_are_omitted():
    chat = build_chatgpt_chat("a", "")
    parts = [
        {"content_type": "image_asset_pointer"},
        "Typed.",
        {"content_type": "audio_transcription", "text": "Said."},
    ]
    chat["mapping"]["a0"]["message"]["content"] = {"content_type": "multimodal_text", "parts": parts}
    assert list_item_texts(parse_content("a.json", [chat])) == ["Typed.\nSaid."]


@pytest.mark.parametrize(
    "overrides",
    [
        {"content": {"content_type": "user_editable_context", "parts": ["I am a pilot."]}},
        {"metadata": {"is_visually_hidden_from_conversation": True}},
        {"author": {"role": "system"}},
        {"author": {"role": "tool"}},
        {"recipient": "python"},
    ],
)
def test_hidden_and_system_messages_are_omitted(overrides):
    chat = build_chatgpt_chat("a", "I am a pilot.", "Hello.")
    chat["mapping"]["a0"]["message"] |= overrides
    assert list_item_texts(parse_content("a.json", [chat])) == ["Hello."]


def test_do_not_remember_chat_is_skipped():
    [skip] = parse_content("a.json", [build_chatgpt_chat("a", "A secret.") | {"is_do_not_remember": True}])
    assert "told not to remember" in skip.reason


@pytest.mark.parametrize(
    ("reply", "expected_text"),
    [
        ("See \ue200url\ue202the guide\ue202https://example.org\ue201.", "See the guide."),
        ("\ue203In winter.\ue204 \ue200filecite\ue202turn0file0\ue201\ue206", "In winter."),
        ("In winter【4:0†source】. 【重要】", "In winter. 【重要】"),
        ('Look.\ue200image_group\ue202{\n"query": ["pear"]}\ue201', "Look."),
        ('Ask \ue200entity\ue202["peo', "Ask"),
    ],
)
def test_chatgpt_markup_is_removed(reply, expected_text):
    assert list_item_texts(parse_content("a.json", [build_chatgpt_chat("a", "When?", reply)]))[1] == expected_text


@given(st.text('a ["\n\ue200\ue201\ue202'))
def test_all_chatgpt_markers_are_removed(text):
    [parsed_text] = list_item_texts(parse_content("a.json", [build_chatgpt_chat("a", f"Start{text}")]))
    assert parsed_text.isascii()


@pytest.mark.parametrize(
    ("reply", "expected_text"),
    [
        ('<details type="tool_calls" name="f">\n<summary>Ran</summary>\n</details>\nMay.', "May."),
        ("<think>Hm.</think>\nMay.", "May."),
        ('May.\n<details type="reasoning" done="false">\n> Hm', "May."),
        ('Write `<details type="reasoning">` first.', 'Write `<details type="reasoning">` first.'),
        ("<details><summary>Hint</summary>May.</details>", "<details><summary>Hint</summary>May.</details>"),
    ],
)
def test_open_webui_reasoning_and_tool_calls_are_removed(reply, expected_text):
    assert list_item_texts(parse_content("a.json", [build_open_webui_chat("a", "When?", reply)]))[1] == expected_text


def test_open_webui_attachment_is_parsed_as_document():
    chat = build_open_webui_chat("a", "Check this.")
    get_message_nodes(chat)["a0"]["files"] = [
        {"type": "image"},
        {"name": "lease.pdf", "file": {"data": {"content": "Rent."}}},
    ]
    assert parse_content("a.json", [chat])[1:] == [Document("Rent.", "lease.pdf", START_TIME)]


def test_each_profile_version_is_dated_by_first_use():
    export = []
    for day, town in ((3, "Porto"), (2, "Leeds"), (1, "Leeds")):
        chat = build_chatgpt_chat(str(day), "")
        context = {"user_context_message_data": {"about_user_message": town}}
        get_message_nodes(chat)[f"{day}0"]["message"] |= {
            "metadata": context,
            "create_time": START_TIME.timestamp() + day * 86400,
        }
        export.append(chat)
    assert [(entry.text, (entry.timestamp - START_TIME).days) for entry in parse_content("a.json", export)] == [
        ("Leeds", 1),
        ("Porto", 3),
    ]


def test_claude_memories_and_projects_are_parsed_as_documents():
    memories = {"project_memories": {"p": "Plans a shed."}, "memory_files": [{"path": "/a.md", "content": "Has bees."}]}
    members = {
        "conversations.json": [],
        "memories.json": [memories],
        "projects.json": [{"name": "Shed", "docs": [{"filename": "plan.md", "content": "Two by three."}]}],
        "users.json": [{"full_name": "Ana"}],
    }
    assert parse_content("a.zip", build_zip(members)) == [
        Document("Plans a shed.", "Claude's memory"),
        Document("Has bees.", "Claude's memory a"),
        Document("Two by three.", "Shed plan.md"),
    ]


def test_legacy_layouts_are_parsed():
    legacy_claude_chat = {"uuid": "a", "chat_messages": [{"sender": "human", "text": "One."}]}
    flat_chat = {"id": "c", "chat": {"messages": [{"role": "user", "content": "Three."}]}}
    assert list_item_texts(
        parse_content("a.json", [legacy_claude_chat, build_open_webui_chat("b", "Two.")["chat"], flat_chat])
    ) == ["One.", "Two.", "Three."]


def test_export_parses_shards_and_ignores_html_and_account_files():
    members = {
        "conversations-001.json": [build_chatgpt_chat("b", "Two.")],
        "conversations-000.json": [build_chatgpt_chat("a", "One.")],
        "more.zip": build_zip({"conversations-002.json": [build_chatgpt_chat("c", "Three.")]}),
        "chat.html": "<p>One.</p>",
        "user.json": {"email": "ana@example.org"},
    }
    assert list_item_texts(parse_content("export.zip", build_zip(members))) == ["One.", "Two.", "Three."]


def test_truncated_file_yields_complete_conversations_before_error():
    text = json.dumps([build_chatgpt_chat("a", "One."), build_chatgpt_chat("b", "Two.")])[:-40]
    [entry, skip] = parse_content("a.zip", build_zip({"conversations.json": text}))
    assert (entry.text, "cut short" in skip.reason) == ("One.", True)


@given(st.text('a\\u"d8😀é\n', min_size=1).filter(str.strip), st.integers(1, 20))
def test_escapes_are_decoded_across_chunk_boundaries(text, chunk_size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chat_json, "_CHUNK_CHARACTERS", chunk_size)
        assert [entry.text for entry in parse_content("a.json", [{"text": text}])] == [text]


def test_lone_surrogate_is_replaced_with_one_character():
    assert list_item_texts(
        parse_content("a.json", [build_chatgpt_chat("a", "Cut \ud83d"), build_chatgpt_chat("b", "Next.")])
    ) == ["Cut ?", "Next."]


def iter_containers_and_keys(value):
    for key in list(value) if isinstance(value, dict) else range(len(value) if isinstance(value, list) else 0):
        yield value, key
        yield from iter_containers_and_keys(value[key])


@parametrize_export_formats
@pytest.mark.parametrize("invalid_value", [None, 7, -1.5, True, "", "x", [], [None], {}, {"x": 1}], ids=repr)
def test_invalid_value_affects_only_its_conversation(make, invalid_value):
    chat = make("a", "One.", "Two.")
    for container, key in iter_containers_and_keys(chat):
        original_value, container[key] = container[key], invalid_value
        assert list_item_texts(parse_content("a.json", [chat, make("b", "Next.")]))[-1] == "Next."
        container[key] = original_value


def test_generic_message_fields_are_parsed():
    fields = {
        "text": "Hi.",
        "role": "assistant",
        "speaker": "Ana",
        "at": START_TIME.isoformat(),
        "conversation": 7,
        "ref": 0,
    }
    expected = [ChatMessage("Hi.", "assistant", "Ana", START_TIME, "7", "0")]
    assert (
        parse_content("a.jsonl", to_jsonl(fields))
        == parse_content("a.json", [fields])
        == parse_content("a.jsonl", [fields])
        == expected
    )


@pytest.mark.parametrize(
    "timestamp",
    ["2024-03-12T18:30:00Z", "2024-03-12 19:30+01:00", "20240312T183000Z", 1710268200, 1710268200000, "1710268200"],
)
def test_timestamp_formats_are_parsed(timestamp):
    assert parse_content("a.jsonl", to_jsonl({"text": "Hi.", "at": timestamp}))[0].timestamp == START_TIME


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("{oops", "not valid JSON"),
        ("[" * 5000, "not valid JSON"),
        ('{"message": "Hi."}', 'no "text"'),
        ('{"text": 5}', 'no "text"'),
        ('{"text": "Hi.", "role": "system"}', '"role"'),
        ('{"text": "Hi.", "at": "03/04/2024"}', "ISO 8601"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_line_is_reported_and_parsing_continues(line, reason):
    _, skip, last_message = parse_content("a.jsonl", f"{to_jsonl('One.')}{line}\n{to_jsonl('Three.')}")
    assert isinstance(skip, FileParseError)
    assert (skip.location, reason in skip.reason, last_message.text) == ("line 2", True, "Three.")
