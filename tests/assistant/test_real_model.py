from statistics import median

from edge_arm import Assistant


def test_turn_evaluates_few_prompt_tokens(bank):
    bank.remember("I work at Norvik. My daughter Ines is 7. My blood group is O negative.")
    messages = ["Tell me a joke.", "Name a river.", "What is a comet?", "Write a line about rain.", "Name a fruit."]
    with Assistant(bank, model="smollm2-135m") as assistant:
        token_counts = [list(assistant.turn(message))[-1].tokens_read for message in messages]
    assert min(token_counts) > 0 and median(token_counts[1:]) <= 150
