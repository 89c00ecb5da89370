"""End-to-end tests of the MCP server as a child process, called through the SDK over stdio."""

import os
import sys
from importlib.metadata import version

from mcp import Client, StdioServerParameters

from tests.storage.file_inspection import find_files_containing, list_memory_texts


def create_client(*options):
    arguments = ["-m", "edge_arm_tui", "mcp", *options]
    return Client(StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ)))


async def call_tool(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


def get_texts(memories):
    return [memory["text"] for memory in memories]


async def test_client_shares_store_with_open_bank(bank):
    async with create_client() as client:
        tools = {tool.name for tool in (await client.list_tools()).tools}
        assert tools == {"remember", "recall", "correct", "release", "agenda", "lists"}
        [leeds_memory] = (await call_tool(client, "remember", text="I live in Leeds."))["memories"]
        assert list_memory_texts(bank) == ["I live in Leeds."]
        bank.remember("My cat is called Буся.")
        assert get_texts((await call_tool(client, "recall", query="What is my cat called?"))["memories"]) == [
            "My cat is called Буся."
        ]
        assert await call_tool(client, "recall", query="Good morning") == {"memories": []}

        change = await call_tool(client, "correct", target=leeds_memory["id"], text="I live in Porto.")
        assert (get_texts(change["retired"]), get_texts(change["added"])) == (
            ["I live in Leeds."],
            ["I live in Porto."],
        )
        assert get_texts((await call_tool(client, "release", target="my cat"))["retired"]) == ["My cat is called Буся."]
        assert await call_tool(client, "release", target=10**30) == {"retired": []}

        for tool, arguments, expected_error in (
            ("remember", {"text": " "}, "is empty"),
            ("remember", {}, "text"),
            ("recall", {"query": "cat", "k": -1}, "k cannot be"),
            ("release", {"target": True}, "target"),
            ("purge", {"id": 1}, "purge"),
        ):
            result = await client.call_tool(tool, arguments)
            assert (result.is_error, expected_error in result.content[0].text) == (True, True), tool
        assert list_memory_texts(bank, status="active") == ["I live in Porto."]

        # Models often pass a numeric id as a string.
        porto_id = str(change["added"][0]["id"])
        assert get_texts((await call_tool(client, "release", target=porto_id))["retired"]) == ["I live in Porto."]


async def test_purge_tool_is_listed_with_allow_purge(bank):
    [secret] = bank.remember("I'm interviewing at Norvik.")
    async with create_client("--allow-purge") as client:
        tools = (await client.list_tools()).tools
        hints = {tool.name: (tool.annotations.read_only_hint, tool.annotations.destructive_hint) for tool in tools}
        assert hints == {
            **dict.fromkeys(("agenda", "lists"), (True, False)),
            **dict.fromkeys(("remember", "recall"), (False, False)),
            **dict.fromkeys(("correct", "release", "purge"), (False, True)),
        }
        assert client.server_info.version == version("edge-arm")
        assert (await client.call_tool("purge", {"id": True})).is_error
        receipt = await call_tool(client, "purge", id=secret.id)
    assert (receipt["deleted"], receipt["verified"]) == (True, True)
    assert find_files_containing(bank.path, "Norvik") == []


async def test_client_reads_lists_and_agenda(bank):
    async with create_client() as client:
        await call_tool(client, "remember", text="Add tea to the shopping list. Dentist tomorrow at 3pm.")
        assert get_texts((await call_tool(client, "lists"))["lists"]["shopping"]) == ["tea"]
        assert get_texts((await call_tool(client, "agenda"))["entries"]) == ["Dentist"]
        bank.hide(bank.organizer.agenda()[0].memories[0])
        assert get_texts((await call_tool(client, "agenda"))["entries"]) == ["[withheld]"]


async def test_responses_mask_labelled_and_repeated_secrets(bank, tmp_path):
    (vault_path := tmp_path / "vault.csv").write_text("name,username,password\nGym portal,ana,marmalade on rye\n")
    bank.ingest(vault_path)
    async with create_client() as client:
        for text in (
            "My bank PIN is 4821.",
            "My bike PIN is 9934.",
            "Remind me tomorrow at 9am to type 4821 at the desk.",
        ):
            await call_tool(client, "remember", text=text)
        assert get_texts((await call_tool(client, "agenda"))["entries"]) == ["type [withheld] at the desk"]
        recalled_texts = get_texts(
            (await call_tool(client, "recall", query="What is the gym portal password?"))["memories"]
        )
        assert "name: Gym portal; username: ana; password: [withheld]" in recalled_texts
        result = await client.call_tool("correct", {"target": "my PIN", "text": "My PIN is 2210."})
        assert result.is_error and "My bike PIN is [withheld]" in result.content[0].text
