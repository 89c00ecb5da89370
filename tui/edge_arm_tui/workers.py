"""Run blocking bank calls as background jobs, so that the UI thread only updates widgets."""

from collections.abc import Awaitable, Callable
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, cast

from textual.dom import DOMNode

from edge_arm_tui.base_app import BaseApp
from edge_arm_tui.session import Session

P = ParamSpec("P")


def get_app(node: DOMNode) -> BaseApp:
    return cast(BaseApp, node.app)


def get_session(node: DOMNode) -> Session:
    return get_app(node).session


def show_notification(node: DOMNode, text: str, *, is_error: bool = False) -> None:
    get_app(node).show_notification(text, is_error=is_error)


def run_as_job[Node: DOMNode, **P](
    method: Callable[Concatenate[Node, P], Awaitable[Any]],
) -> Callable[Concatenate[Node, P], None]:
    """Decorate `method` so that a call starts a background job owned by its node and returns immediately."""

    @wraps(method)
    def wrapper(node: Node, /, *args: P.args, **kwargs: P.kwargs) -> None:
        get_app(node).start_job(node, partial(method, node, *args, **kwargs), method.__name__)

    return wrapper
