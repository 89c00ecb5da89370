"""Extract the fixed delimiter strings between turns from a model's chat template.

The template is rendered only with placeholders. User text is tokenized separately from the delimiters, so it cannot
execute as a template or inject control tokens, and earlier turns never need to be rendered again.
"""

from dataclasses import dataclass
from datetime import date
from typing import NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

THINKING_TAGS = "<think>", "</think>"
_CONTENT_PLACEHOLDER = "@@slot@@"


@dataclass(frozen=True)
class PromptFrame:
    before_system: str
    before_first_message: str
    before_reply: str
    before_message: str


class _GenerationExtension(Extension):
    """Accepts the `{% generation %}` tag, which marks replies for training and does not affect the output."""

    tags = {"generation"}  # noqa: RUF012  (as Jinja declares it)

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def extract_prompt_frame(template: str, bos: str, eos: str, today: date, *, needs_bos: bool = False) -> PromptFrame:
    """Return the delimiters of `template`. Raises TemplateError or ValueError if it cannot render a dialogue."""
    compiled_template = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _GenerationExtension]
    ).from_string(template)

    def render_delimiters(*roles: str) -> list[str]:
        try:
            return compiled_template.render(
                messages=[{"role": role, "content": _CONTENT_PLACEHOLDER} for role in roles],
                add_generation_prompt=True,
                enable_thinking=False,
                bos_token=bos,
                eos_token=eos,
                strftime_now=today.strftime,
                raise_exception=_raise_template_error,
            ).split(_CONTENT_PLACEHOLDER)
        except Exception as error:  # A template is executable code, and can raise any exception.
            raise TemplateError(str(error)) from error

    _, _, before_message, before_reply = render_delimiters("user", "assistant", "user")
    try:
        before_system, before_first_message, _ = render_delimiters("system", "user")
    # The template has no system role, so the system prompt is prepended to the first message.
    except TemplateError, ValueError:
        before_system, before_first_message = render_delimiters("user")[0], "\n\n"
    if needs_bos and not before_system.lstrip().startswith(bos):
        before_system = bos + before_system
    if before_reply.rstrip().endswith(THINKING_TAGS[0]):
        before_reply += f"\n{THINKING_TAGS[1]}\n\n"
    return PromptFrame(before_system, before_first_message, before_reply, before_message)


def _raise_template_error(message: str) -> NoReturn:
    raise TemplateError(message)
