"""Response latency with SmolLM2 360M, and the app's idle resource use. Run on an idle machine."""

import asyncio
import os
import time
from datetime import date
from statistics import median
from tempfile import TemporaryDirectory
from threading import Event

import psutil

from benchmarks.data import load_everyday_cases, open_temporary_bank, parse_arguments, print_metrics
from edge_arm import Assistant, models
from edge_arm.assistant import Text, Waiting
from edge_arm.assistant.generation.prompt import Exchange
from edge_arm.assistant.generation.session import ChatSession
from edge_arm_models.chat.llama import ChatModel
from edge_arm_models.hardware import get_core_count

MODEL_NAME = "smollm2-360m"
TURN_COUNT = 20
LONG_REPLY_PROMPT = "Write a long story about a lighthouse keeper."
UNSET_STOP_EVENT = Event()


def measure_prompt(data_directory):
    """Measure latency over 20 turns that alternate small talk and questions.

    The baseline puts three memories in the system prompt.
    """
    persona = load_everyday_cases(data_directory)["persona"]
    script = [
        text
        for small_talk, fact in zip(persona["smalltalk"], persona["facts"], strict=False)
        for text in (small_talk, fact["question"])
    ]
    turns = []
    with (
        open_temporary_bank([{"text": fact["text"]} for fact in persona["facts"]]) as bank,
        Assistant(bank, model=MODEL_NAME) as assistant,
    ):
        for message in script[:TURN_COUNT]:
            assistant.prepare()  # The app does this while the user types.
            start_time, latencies = time.perf_counter(), {}
            for event in assistant.turn(message):
                if event == Waiting("writing") or isinstance(event, Text):
                    latencies.setdefault(type(event), time.perf_counter() - start_time)
            turns.append((message, event, latencies))
    token_counts = [answer.tokens_read for _, answer, _ in turns[1:] if answer.tokens_read]
    print_metrics(
        "Tokens read when the model speaks",
        turns=len(token_counts),
        median=median(token_counts),
        most=max(token_counts),
    )
    chat_session = ChatSession(MODEL_NAME)
    chat_session.prompt.exchanges = [
        chat_session.prompt.build_exchange(message, answer.reply)[0] for message, answer, _ in turns[:-1]
    ]
    chat_session.model.prefill_prompt(chat_session.prompt.build_tokens(Exchange([])), UNSET_STOP_EVENT)
    message, answer, latencies = [turn for turn in turns if turn[1].tokens_read][-1]
    start_time = time.perf_counter()
    chat_session.prompt.set_system_prompt(date.today(), [], [fact["text"] for fact in persona["facts"][:3]])
    chat_session.complete_line(message, "", 1, UNSET_STOP_EVENT)
    baseline_seconds = time.perf_counter() - start_time
    measured_seconds = latencies[Waiting]
    print_metrics(
        f"First token at turn {TURN_COUNT}",
        tokens_read=answer.tokens_read,
        s=measured_seconds,
        rival_s=baseline_seconds,
        ratio=baseline_seconds / measured_seconds,
    )
    print_metrics("Until the checked sentence is shown", s=latencies[Text], ratio=baseline_seconds / latencies[Text])


def measure_baseline_token_rate(llama):
    stream = llama.create_chat_completion(
        [{"role": "user", "content": LONG_REPLY_PROMPT}], max_tokens=100, stream=True, seed=1
    )
    token_times = [time.perf_counter() for _ in stream][1:]
    return (len(token_times) - 1) / (token_times[-1] - token_times[0])


async def profile_app(llama):
    from edge_arm_tui.app import EdgeArmApp

    token_times, original_write = [], ChatModel.generate_tokens

    def write_with_timing(model, limit, *other_arguments):
        for token in original_write(model, min(limit, 100), *other_arguments):
            token_times.append(time.perf_counter())
            yield token

    ChatModel.generate_tokens, app, ratios = write_with_timing, EdgeArmApp(), []
    async with app.run_test(size=(100, 30)) as pilot:
        await app.bank_opened.wait()
        await asyncio.sleep(20)  # Wait for the model load and capability check.
        for _ in range(3):
            token_times.clear()
            await pilot.press(*LONG_REPLY_PROMPT, "enter")
            while not token_times or time.perf_counter() - token_times[-1] < 3:
                await asyncio.sleep(1)
            ratios.append(
                (len(token_times) - 1)
                / (token_times[-1] - token_times[0])
                / await asyncio.to_thread(measure_baseline_token_rate, llama)
            )
            await pilot.press("ctrl+n")
        print_metrics("Reply speed in the app, as a share of a bare loop's", median=median(ratios), least=min(ratios))
        await asyncio.sleep(70)  # Wait for the maintenance that runs after 60 idle seconds.
        process = psutil.Process()
        initial_cpu_seconds, initial_write_bytes = time.process_time(), process.io_counters().write_bytes
        await asyncio.sleep(30)
        print_metrics(
            "Idle for 30 s",
            cpu_s=time.process_time() - initial_cpu_seconds,
            bytes=process.io_counters().write_bytes - initial_write_bytes,
        )


def measure_app(_data_directory):
    from llama_cpp import Llama

    thread_count = min(get_core_count(), 8)
    llama = Llama(
        str(models.pull(MODEL_NAME)), n_ctx=2048, n_threads=thread_count, n_threads_batch=thread_count, verbose=False
    )
    with TemporaryDirectory() as home_directory:
        os.environ["EDGE_ARM_HOME"] = home_directory
        models.use(MODEL_NAME)
        asyncio.run(profile_app(llama))


if __name__ == "__main__":
    benchmarks = {benchmark.__name__.removeprefix("measure_"): benchmark for benchmark in (measure_prompt, measure_app)}
    options = parse_arguments(__doc__, *benchmarks)
    for name in options.only:
        benchmarks[name](options.data)
