"""Intent handlers for help, greetings and farewells."""

from edge_arm.assistant.state import GenerationContext, HandlerResult, Turn

HELP_REPLY = """I remember what you tell me, and answer in your own words. For example:

- Tell me something: “the spare key is under the green pot”
- Ask for it: “where is the spare key?”, “what did I do last week?”
- Keep lists and dates: “we need milk”, “dentist Thursday at 3pm”, “remind me at 6pm to ring Mum”
- Add things up: “spent £12 on lunch”, “how much did I spend this week?”
- Put things right: “undo”, “forget my card number”

When I am not sure, I say so."""


def show_help(_turn: Turn) -> HandlerResult:
    return HandlerResult(HELP_REPLY, "model")


def return_greeting(turn: Turn) -> HandlerResult:
    text = "Goodbye." if turn.intent == "farewell" else "Hello. What can I remember or find for you?"
    return HandlerResult(text, "model", generation_context=GenerationContext())
