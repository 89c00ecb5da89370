import pytest

from edge_arm import Assistant, MemoryBank
from edge_arm.assistant import Answer, Forgetting, Recalled, Saved, Text
from edge_arm.assistant.generation import capability_check
from tests.fake_chat_backend import FAILURE_MESSAGE, build_passing_classifier, install_scripted_model

SPARE_KEY_FACT = "The spare key is under the green watering can."


def test_memory_answer_skips_model_and_appears_in_next_prompt(monkeypatch, bank, assistant, send_message):
    bank.remember(SPARE_KEY_FACT)
    model = install_scripted_model(monkeypatch, default="It was put there by Bob.")
    assistant.prepare()
    events = list(assistant.turn("Where is the spare key?"))
    event_types = [type(event) for event in events]
    assert (
        event_types.index(Saved) < event_types.index(Recalled) < event_types.index(Text) and event_types[-1] is Answer
    )
    assert events[-1].reply.endswith(f"You told me: “{SPARE_KEY_FACT}” (3 March 2025)") and model.prompts == []
    assert send_message("Write me a limerick").basis == "model"
    assert f'I told you: "{SPARE_KEY_FACT}"' in model.prompts[0]


@pytest.mark.parametrize("failing_stage", ["load", "read", "write"])
def test_model_failure_does_not_affect_saving_or_recall(monkeypatch, bank, send_message, failing_stage):
    install_scripted_model(monkeypatch, broken=failing_stage)
    assert send_message("Mum's flat is 4B. Tell me a joke.").error == FAILURE_MESSAGE
    assert [memory.text for memory in bank.browse()] == ["Mum's flat is 4B."]
    assert "Mum's flat is 4B" in send_message("Which is Mum's flat?").reply


def test_unknown_personal_question_skips_model(monkeypatch, bank, send_message):
    bank.remember(SPARE_KEY_FACT)
    model = install_scripted_model(monkeypatch, "The capital of Peru is Lima.")
    assert send_message("What's my passport number?").reply == "You haven't told me that."
    assert model.prompts == []
    assert send_message("What is the capital of Peru?").reply == "The capital of Peru is Lima."


def test_ungrounded_value_is_withheld_from_reply_store_and_prompt(monkeypatch, bank, assistant, send_message):
    model = install_scripted_model(monkeypatch, "Fine! Your birthday is 9 May.", " Thanks for asking.")
    answer = send_message("How are you?")
    assert (answer.reply, answer.unsupported) == ("Fine! Thanks for asking.", ("9", "May"))
    assert not any(b"May" in path.read_bytes() for path in bank.path.iterdir())
    send_message("Tell me a joke")
    assert "9 May" not in model.prompts[-1]


def test_suggestion_is_retrievable_but_not_stored_as_fact(monkeypatch, bank, assistant, send_message):
    install_scripted_model(monkeypatch, "You might enjoy bouldering.")
    send_message("Suggest a hobby")
    assistant.begin()
    assert list(bank.browse(kind="fact")) == []
    assert "bouldering" in send_message("What did you suggest?").reply


def test_instruction_is_in_system_prompt_of_new_conversation(monkeypatch, clock, assistant, send_message):
    model = install_scripted_model(monkeypatch)
    send_message("Always use metric.")
    clock.advance(days=900)
    assistant.begin()
    send_message("How tall is Everest?")
    assert "Always use metric." in model.prompts[-1].partition("⟦im_end⟧")[0]


def test_prompt_is_append_only_and_trimmed_during_prepare(monkeypatch, bank, assistant, send_message):
    bank.remember(SPARE_KEY_FACT)
    model = install_scripted_model(
        monkeypatch, default=" A river is long and wet, and it runs down to the sea." * 4, context=1024
    )
    turn_token_counts, prefill_token_counts = [], []
    for index in range(60):
        initial_token_count = model.tokens_read
        assistant.prepare()
        prefill_token_counts.append(model.tokens_read - initial_token_count)
        turn_token_counts.append(
            send_message(
                f"What are the {index} longest rivers of Peru?" if index % 3 else "Where is the spare key?"
            ).tokens_read
        )
    assert 0 < max(turn_token_counts) <= 60
    assert 0 < sum(count > 100 for count in prefill_token_counts[1:]) <= 10


def test_forget_requires_confirmation_and_clears_other_instances(monkeypatch, bank, clock, assistant, send_message):
    model = install_scripted_model(monkeypatch, judge=build_passing_classifier(False), default="Good luck at Norvik!")
    assistant.prepare()
    send_message("I'm interviewing at Norvik. Tell me a joke.")
    assert "Norvik" in model.cached_text
    (purge_event,) = (
        event for event in assistant.turn("Forget that I'm interviewing at Norvik") if isinstance(event, Forgetting)
    )
    assert any("Norvik" in memory.text for memory in bank.browse())
    with MemoryBank.open(clock=clock) as other_bank:
        assert other_bank.purge(purge_event.reach).verified
    assistant.prepare()
    assert "Norvik" not in model.cached_text
    assert "Norvik" not in send_message("Where am I interviewing?").reply
    assert not any(b"Norvik" in path.read_bytes() for path in bank.path.iterdir())


def test_forget_everything_purges_nothing_and_suggests_command(bank, assistant):
    bank.remember(SPARE_KEY_FACT)
    events = list(assistant.turn("Forget everything!"))
    assert [type(event) for event in events] == [Text, Answer] and "edge-arm forget" in events[-1].reply
    assert len(list(bank.browse())) == 1


def test_private_conversation_recalls_own_messages_without_writing(bank, assistant, send_message):
    files = {path: path.read_bytes() for path in bank.path.iterdir()}
    assistant.begin(private=True)
    send_message("My locker code is 4471.")
    assert "4471" in send_message("What is my locker code?").reply
    assert {path: path.read_bytes() for path in bank.path.iterdir()} == files


@pytest.mark.parametrize(
    ("classifier", "status"),
    [
        (build_passing_classifier(True), "superseded"),
        (build_passing_classifier(False), "active"),
        (lambda _: True, "active"),
    ],
    ids=["passed and says yes", "passed and says no", "failed and says yes"],
)
def test_model_resolves_uncertain_supersession_only_after_capability_check(
    monkeypatch, bank, send_message, classifier, status
):
    install_scripted_model(monkeypatch, judge=classifier)
    monkeypatch.setattr("edge_arm.nlu.cross_encoder.CrossEncoder.score_supersession", lambda *_: 2.0)
    (old_memory,) = bank.observe("I live in Leeds.")
    send_message("I have a flat in Porto.")
    assert bank.explain(old_memory.id).memory.status == status


def test_capability_check_runs_once_per_model_file(monkeypatch, bank):
    questions = []
    install_scripted_model(monkeypatch, judge=questions.append)
    monkeypatch.setattr(
        "tests.fake_chat_backend.ScriptedModel.select_option", lambda self, _: self.judge(self.cached_text) or 0
    )
    for _ in range(2):
        with Assistant(bank) as assistant:
            assistant.prepare()
    assert len(questions) == len(capability_check.CHECK_CASES)


def test_implicit_feedback_requires_two_conversations(bank, assistant, send_message):
    bank.remember(SPARE_KEY_FACT)
    for _ in range(2):
        send_message("Where is the spare key?")
    assert [(lesson.trusted, lesson.in_key) for lesson in bank.lessons()] == [(False, False)]
    assistant.begin()
    send_message("Where is the spare key?")
    assert all(lesson.in_key for lesson in bank.lessons())


def test_failed_query_is_learned_from_successful_rephrasing(bank, assistant, send_message):
    bank.remember("I take 10 mg of ramipril every morning.")
    failed_query = "How much of the heart stuff am I on?"
    assistant.rate(send_message(failed_query), False)
    lessons = assistant.rate(send_message("How much ramipril am I on?"), True)
    assert ("rephrased", failed_query, True) in [(lesson.origin, lesson.wording, lesson.in_key) for lesson in lessons]


@pytest.mark.parametrize(
    ("statement", "question"),
    [
        ("my sister's phone number is 07700 900123", "whats my phone number"),
        ("box a3 has the tent", "whats in box a5"),
    ],
)
def test_fact_about_other_subject_is_not_returned(monkeypatch, bank, send_message, statement, question):
    bank.remember(statement)
    model = install_scripted_model(monkeypatch)
    assert send_message(question).basis == "not_told" and model.prompts == []


def test_keyword_query_is_answered(bank, send_message):
    bank.remember("the gate code is 1190")
    assert send_message("gate code").value == "1190"


def test_text_before_forget_command_is_saved_unless_targeted(bank, send_message):
    send_message("I'm interviewing at Zentra. Please forget that.")
    send_message("I keep bees. Forget my old address.")
    assert [memory.text for memory in bank.browse()] == ["I keep bees."]
    assert not bank.conversations("Zentra")


@pytest.mark.parametrize("request_suffix", [", will you remember it?", ", got that?", ". Can you keep that in mind?"])
def test_remember_request_may_follow_statement(bank, request_suffix):
    with Assistant(bank, model="none") as assistant:
        assert list(assistant.turn(f"the tv pin is 5512{request_suffix}"))[-1].reply == "Noted."
    assert [(memory.text.rstrip("."), memory.kind) for memory in bank.browse()] == [("the tv pin is 5512", "fact")]


def test_forget_request_with_new_value_asks_to_restate_it(bank):
    bank.remember("gate code 7731")
    with Assistant(bank, model="none") as assistant:
        purge_event, _, answer = assistant.turn("forget my gate code, it's 8842 now")
    assert [memory.text for memory in purge_event.reach.memories] == ["gate code 7731"]
    assert "tell me what is new" in answer.reply
