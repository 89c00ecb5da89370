"""Accuracy of answers from memory, and the contribution of a chat model to feedback learning."""

import time
from collections import Counter
from statistics import fmean
from threading import Event

from benchmarks import data as datasets
from benchmarks.data import load_everyday_cases, open_temporary_bank, parse_arguments, print_metrics
from edge_arm import Assistant
from edge_arm.assistant import feedback_tracker
from edge_arm.assistant.generation import capability_check
from edge_arm.assistant.generation.session import ChatSession
from edge_arm.text.tokens import extract_terms

MODEL_NAME, LARGEST_MODEL_NAME = "smollm2-360m", "smollm2-1.7b"
UNSET_STOP_EVENT = Event()


def ask_in_private(assistant, question):
    """Return the answer to `question` from a new private conversation, so that questions are independent."""
    assistant.begin(private=True)
    return list(assistant.turn(question))[-1]


def compute_term_f1(reply, answer):
    reply_terms, expected_terms = Counter(extract_terms(reply)), Counter(extract_terms(answer))
    return 2 * (reply_terms & expected_terms).total() / max(reply_terms.total() + expected_terms.total(), 1)


def measure_persona(data_directory):
    """Score answers against a baseline that quotes the nearest memory by vector, using the same criterion."""
    persona_cases = load_everyday_cases(data_directory)["persona"]
    with (
        open_temporary_bank([{"text": fact["text"]} for fact in persona_cases["facts"]]) as bank,
        Assistant(bank, model="none") as assistant,
    ):

        def find_nearest_text(question):
            with bank.services.index_manager.lock_index() as index:
                return index.get_text(
                    index.get_ids(
                        index.vectors.find_nearest_slots(bank.services.searcher.embedding.embed_texts([question])[0], 1)
                    )[0]
                )

        answers = [(ask_in_private(assistant, fact["question"]), fact) for fact in persona_cases["facts"]]
        unanswerable_results = [ask_in_private(assistant, question) for question in persona_cases["unanswerable"]]
        print_metrics(
            "The persona",
            right=fmean(
                actual_answer.basis == "memory" and fact["answer"].casefold() in actual_answer.reply.casefold()
                for actual_answer, fact in answers
            ),
            nearest_by_vector=fmean(
                expected_fact["answer"].casefold() in find_nearest_text(expected_fact["question"]).casefold()
                for _, expected_fact in answers
            ),
            unanswerable_not_answered=fmean(answer.basis != "memory" for answer in unanswerable_results),
        )


def measure_locomo(data_directory):
    scores = []
    for messages, questions in datasets.load_locomo(data_directory):
        with open_temporary_bank(messages) as bank, Assistant(bank, model="none") as assistant:
            scores += [
                compute_term_f1(ask_in_private(assistant, question).value or "", answer)
                for question, _, answer in questions
            ]
    print_metrics("LoCoMo answers", questions=len(scores), F1=fmean(scores))


def measure_keys(data_directory):
    """Compare recall with per-query model expansion, with keys learned from feedback, and on paraphrased questions."""
    chat_session, (messages, questions) = ChatSession(MODEL_NAME), next(datasets.load_locomo(data_directory))
    questions = questions[::5]

    paraphrases = {
        query: feedback_tracker.generate_expansion(chat_session, query, UNSET_STOP_EVENT) for query, *_ in questions
    }
    paraphrased_questions = [
        row for row in questions if set(extract_terms(row[0])) != set(extract_terms(paraphrases[row[0]])) != set()
    ]

    def measure_recall(name, bank, rewrite_query, questions=questions):
        start_time = time.perf_counter()
        recalls = [
            len(evidence_refs & {*datasets.search_source_names(bank, rewrite_query(query), 10)}) / len(evidence_refs)
            for query, evidence_refs, _ in questions
        ]
        print_metrics(
            name,
            questions=len(recalls),
            recall_at_10=fmean(recalls),
            ms=1000 * (time.perf_counter() - start_time) / len(questions),
        )

    with open_temporary_bank(messages) as bank:
        measure_recall("Neither", bank, str)
        measure_recall(
            "Expanding each query",
            bank,
            lambda query: f"{query} {feedback_tracker.generate_expansion(chat_session, query, UNSET_STOP_EVENT)}",
        )
        measure_recall("Reworded, untaught", bank, paraphrases.get, paraphrased_questions)
        ids_by_source = datasets.group_ids_by_source(bank)
        for question, evidence_refs, _ in questions:
            bank.feedback(
                question, helpful=[id_ for evidence_ref in evidence_refs for id_ in ids_by_source[evidence_ref]]
            )
        measure_recall("Written-back keys", bank, str)
        measure_recall("Reworded, after the original was taught", bank, paraphrases.get, paraphrased_questions)


def measure_exam(data_directory):
    """Report capability check scores, and the largest model's decisions on uncertain supersession pairs."""
    scores = {
        name: capability_check.get_score(ChatSession(name), UNSET_STOP_EVENT)
        for name in ("smollm2-135m", MODEL_NAME, LARGEST_MODEL_NAME)
    }
    print_metrics(
        f"Exam, of {len(capability_check.CHECK_CASES)}, pass at {capability_check.MIN_PASSING_SCORE}", **scores
    )
    chat_session, decision_counts = ChatSession(LARGEST_MODEL_NAME), Counter()
    for pair in load_everyday_cases(data_directory)["changes"]:
        with open_temporary_bank(clock=(clock := datasets.Clock())) as bank:
            bank.observe(pair["old"])
            clock.advance(days=30)
            if any(memory.conflict for memory in bank.observe(pair["new"])):
                is_replacement = capability_check.predict_supersession(
                    chat_session, pair["old"], pair["new"], UNSET_STOP_EVENT
                )
                decision_counts[f"{pair['relation']}_and_it_says_{'yes' if is_replacement else 'no'}"] += 1
    print_metrics(f"Doubtful pairs, {LARGEST_MODEL_NAME}", **decision_counts)


if __name__ == "__main__":
    benchmarks = {
        benchmark.__name__.removeprefix("measure_"): benchmark
        for benchmark in (measure_persona, measure_locomo, measure_keys, measure_exam)
    }
    options = parse_arguments(__doc__, *benchmarks)
    for name in options.only:
        benchmarks[name](options.data)
