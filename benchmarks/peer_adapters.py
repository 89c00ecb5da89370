"""Adapters that expose add and search for each memory system. peers.py runs this under either interpreter.

Each system runs in its own process. The peers use the fp32 all-MiniLM-L6-v2 from a local directory and no language
model.
"""

import json
import sys
import time
from functools import partialmethod
from pathlib import Path


def create_edge_arm_adapter(store_path, _model_directory):
    from edge_arm import MemoryBank

    bank = MemoryBank.open(store_path)

    def add_messages(messages):
        (jsonl_path := store_path.with_suffix(".jsonl")).write_text("\n".join(map(json.dumps, messages)))
        bank.ingest(jsonl_path)

    return add_messages, lambda query: list(dict.fromkeys(hit.memory.ref for hit in bank.search(query, 30)))[:10]


def create_mem0ai_adapter(store_path, model_directory):
    import fastembed
    from mem0 import Memory

    for embedder in (fastembed.TextEmbedding, fastembed.SparseTextEmbedding):
        embedder.__init__ = partialmethod(embedder.__init__, specific_model_path=model_directory)
    memory = Memory.from_config(
        {
            "embedder": {"provider": "fastembed", "config": {"model": "sentence-transformers/all-MiniLM-L6-v2"}},
            "vector_store": {
                "config": {"path": str(store_path / "vectors"), "embedding_model_dims": 384, "on_disk": True}
            },
            "llm": {"config": {"api_key": "unused"}},
            "history_db_path": str(store_path / "history.db"),
        }
    )

    def add_messages(messages):
        for message in messages:
            memory.add(_format_message(message), user_id="u", infer=False, metadata={"ref": message["ref"]})

    def search_refs(query):
        return [hit["metadata"]["ref"] for hit in memory.search(query, top_k=10, filters={"user_id": "u"})["results"]]

    return add_messages, search_refs


def create_mempalace_adapter(store_path, model_directory):
    from chromadb.utils.embedding_functions import ONNXMiniLM_L6_V2
    from mempalace.palace import get_collection
    from mempalace.searcher import search_memories

    ONNXMiniLM_L6_V2.DOWNLOAD_PATH, ONNXMiniLM_L6_V2.EXTRACTED_FOLDER_NAME = model_directory, ""

    def add_messages(messages):
        refs = [message["ref"] for message in messages]
        metadata = [{"wing": "chat", "room": "chat", "source_file": ref} for ref in refs]
        get_collection(str(store_path)).add(
            ids=refs, documents=list(map(_format_message, messages)), metadatas=metadata
        )

    def search_refs(query):
        results = search_memories(query, str(store_path), n_results=10, candidate_strategy="union")
        return [hit["source_file"] for hit in results["results"]]

    return add_messages, search_refs


def create_pylethe_adapter(store_path, model_directory):
    from fastembed import TextEmbedding
    from lethe import Lethe

    embedder = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=model_directory)
    lethe_store = Lethe(
        store_path / "lethe.db", vector_dim=384, embedder=lambda text: next(embedder.embed([text])).tolist()
    )

    def add_messages(messages):
        lethe_store.inscribe_many(
            list(map(_format_message, messages)), metas=[{"ref": message["ref"]} for message in messages]
        )
        lethe_store.close()

    return add_messages, lambda query: [hit.memory.meta["ref"] for hit in lethe_store.recall(query, k=10)]


def _format_message(message):
    return f"{message['speaker']} ({message['at'][:10]}): {message['text']}"


def main(name, store_path, model_directory, operation, start_time):
    add_messages, search_refs = globals()[f"create_{name}_adapter"](Path(store_path), model_directory)
    inputs = json.load(sys.stdin)
    if operation == "add":
        return add_messages(inputs)
    search_refs(inputs[0])
    cold_start_seconds, cpu_seconds = time.time() - float(start_time), time.process_time()
    results = [search_refs(query) for query in inputs]
    cpu_seconds = (time.process_time() - cpu_seconds) / len(inputs)
    peak_kib = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return {
        "found": results,
        "query_cpu_ms": 1000 * cpu_seconds,
        "cold_start_s": cold_start_seconds,
        "peak_MiB": peak_kib / 1024,
    }


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
