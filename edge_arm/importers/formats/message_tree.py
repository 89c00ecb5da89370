"""Traverse the conversation structure of chat assistant exports: a tree of multipart messages."""

from typing import Any

JsonObject = dict[str, Any]


def get_current_branch(nodes: JsonObject, leaf_id: str | None, parent_key: str) -> list[tuple[str, JsonObject]]:
    """Return the (id, node) pairs from the root to `leaf_id`. Other branches are abandoned edits."""
    if leaf_id not in nodes:
        parent_ids = {node.get(parent_key) for node in nodes.values() if node}
        leaf_id = next((node_id for node_id in reversed(nodes) if nodes[node_id] and node_id not in parent_ids), None)
    path: dict[str, JsonObject] = {}
    while leaf_id in nodes and leaf_id not in path:
        # A null node has no parent field, so its parent is found through the children lists.
        path[leaf_id] = node = nodes[leaf_id] or {}
        inferred_parent_ids = (
            node_id
            for node_id, candidate_node in nodes.items()
            if candidate_node and leaf_id in (candidate_node.get("children") or ())
        )
        leaf_id = node.get(parent_key) if node else next(inferred_parent_ids, None)
    return list(path.items())[::-1]


def join_text_parts(parts: Any, type_key: str, part_type: str) -> str:
    """Join the strings in `parts` and the text of the objects whose `type_key` equals `part_type`."""
    if isinstance(parts, str):
        return parts
    texts = (
        part.get("text") if isinstance(part, dict) and part.get(type_key) == part_type else part for part in parts or ()
    )
    return "\n".join(text for text in texts if isinstance(text, str))
