from datetime import date

import pytest
from jinja2 import Template, TemplateError

from edge_arm_models.chat.template import PromptFrame, extract_prompt_frame

TODAY = date(2026, 3, 14)
CHATML_TEMPLATE = (
    "{% for m in messages %}{% if loop.first and m.role != 'system' %}<s>system|Be kind.</s>{% endif %}"
    "<s>{{ m.role }}|{{ m.content }}</s>{% endfor %}{% if add_generation_prompt %}<s>assistant|{% endif %}"
)
NO_SYSTEM_ROLE_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('no') }}"
    "{% elif m.role == 'user' %}[INST]{{ m.content }}[/INST]{% else %}{{ m.content }}{{ eos_token }}{% endif %}"
    "{% endfor %}"
)


def test_frame_reproduces_rendered_template():
    frame = extract_prompt_frame(CHATML_TEMPLATE, "", "", TODAY)
    roles_by_text = {"S": "system", "A": "user", "B": "assistant", "C": "user"}
    messages = [{"role": role, "content": text} for text, role in roles_by_text.items()]
    assert Template(CHATML_TEMPLATE).render(messages=messages, add_generation_prompt=True) == (
        f"{frame.before_system}S{frame.before_first_message}A{frame.before_reply}B{frame.before_message}C"
        + frame.before_reply
    )


def test_instructions_prefix_first_message_without_system_role():
    assert extract_prompt_frame(NO_SYSTEM_ROLE_TEMPLATE, "<s>", "</s>", TODAY) == PromptFrame(
        "<s>[INST]", "\n\n", "[/INST]", "</s>[INST]"
    )


def test_thinking_mode_is_disabled():
    thinking_template = CHATML_TEMPLATE + "{% if enable_thinking is false %}<think></think>{% endif %}"
    assert extract_prompt_frame(thinking_template, "", "", TODAY).before_reply.endswith("<think></think>")


@pytest.mark.parametrize("template", ["", "{% oops", "{{ messages[-1].content }}", "{{ messages + 1 }}", "{{ 1 / 0 }}"])
def test_invalid_chat_template_is_rejected(template):
    with pytest.raises((TemplateError, ValueError)):
        extract_prompt_frame(template, "", "", TODAY)


def test_template_supports_date_and_generation_tags():
    template = "{{ strftime_now('%d %b %Y') }}{% generation %}" + CHATML_TEMPLATE + "{% endgeneration %}"
    assert extract_prompt_frame(template, "", "", TODAY).before_system == "14 Mar 2026<s>system|"


@pytest.mark.parametrize("template", [CHATML_TEMPLATE, "{{ bos_token }}" + CHATML_TEMPLATE])
def test_bos_token_is_added_once_when_required(template):
    assert extract_prompt_frame(template, "<bos>", "", TODAY, needs_bos=True).before_system == "<bos><s>system|"


def test_open_reasoning_block_is_closed():
    assert extract_prompt_frame(CHATML_TEMPLATE + "<think>\n", "", "", TODAY).before_reply.endswith(
        "<think>\n</think>\n\n"
    )
