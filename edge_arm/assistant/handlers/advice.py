"""Intent handlers that use the chat model: general questions, advice and drafts."""

from dataclasses import replace

from edge_arm.assistant import templates
from edge_arm.assistant.handlers import questions
from edge_arm.assistant.state import GenerationContext, HandlerResult, Turn
from edge_arm.nlu import rules
from edge_arm.nlu.calibration import LIKELY_PROBABILITY
from edge_arm.nlu.labels import QUESTION_INTENTS
from edge_arm.retrieval.qa.candidates import select_numeric_terms
from edge_arm.retrieval.qa.constraints import HIGH_RELEVANCE_LOGIT
from edge_arm.text.tokens import extract_terms, tokenize_words

_NO_CHAT_MODEL_REPLY = "I have no chat model to answer with, but I can still save and find memories."
_NO_CROSS_ENCODER_REPLY = "I cannot check advice against what you have told me, so I give none for now."
_MIN_PERSONAL_INTENT_PROBABILITY = 0.1
_MAX_DRAFT_FACTS, _MAX_CHECKED_MEMORIES = 12, 3


def delegate_to_model(turn: Turn) -> HandlerResult:
    if result := _try_memory_answer(turn):
        return result
    if turn.intent == "general":
        return _build_contextual_result(turn)
    # A follow-up such as "Hmm, something else" inherits the constraints of the previous advice.
    last_result = turn.dialogue_state.last_result
    context = GenerationContext(
        constraint_texts=last_result.generation_context.constraint_texts
        if last_result and last_result.generation_context
        else ()
    )
    return HandlerResult(
        f"{templates.ACKNOWLEDGEMENT_PREFIX}." if turn.clause.intent == "chat" else _NO_CHAT_MODEL_REPLY,
        "model",
        generation_context=context,
    )


def answer_advice(turn: Turn) -> HandlerResult:
    result = _try_memory_answer(turn) or _build_contextual_result(turn)
    if result.generation_context and turn.services.cross_encoder.load_error:
        return HandlerResult(_NO_CROSS_ENCODER_REPLY, "model")
    # Check every suggestion against the speaker's constraints, regardless of the request.
    if result.generation_context:
        speaker_constraints = (
            []
            if _is_for_another_person(turn)
            else turn.services.constraint_retriever.find_speaker_constraints(turn.dialogue_state.speaker)
        )
        last_result, cross_encoder = turn.dialogue_state.last_result, turn.services.cross_encoder
        unsaved_facts = [
            statement.text[clause.start : clause.end]
            for statement in turn.dialogue_state.unsaved_messages
            for clause in statement.clauses
            if clause.intent == "fact"
        ]
        constraint_texts = [
            *result.generation_context.constraint_texts,
            *(row.text for row in speaker_constraints),
            *(statement for statement in unsaved_facts if cross_encoder.score_constraint(statement) > 0),
        ]
        constraint_texts += (
            [memory.text for memory in last_result.generation_context.constraints]
            if last_result and last_result.generation_context
            else []
        )
        result.generation_context = replace(
            result.generation_context, constraint_texts=tuple(dict.fromkeys(constraint_texts))
        )
    return result


def prepare_draft(turn: Turn) -> HandlerResult:
    """Collect the facts for a draft. If no fact matches, no text is generated."""
    question = replace(turn.question, asks_for_all=True)
    candidates = questions.find_candidates(turn, question)
    confident_candidates = turn.services.answerer.apply_effective_dates(
        question, [candidate for candidate in candidates if candidate.probability >= LIKELY_PROBABILITY]
    )[:_MAX_DRAFT_FACTS]
    if not confident_candidates:
        return questions.build_no_answer_result(turn, question, candidates)
    confident_candidates.sort(key=lambda candidate: candidate.hit.memory.id)
    facts = tuple(
        templates.format_draft_fact(candidate.quote, question.query.text) for candidate in confident_candidates
    )
    return replace(
        questions.build_list_result(turn, confident_candidates),
        generation_context=GenerationContext(facts=facts),
    )


def _build_contextual_result(turn: Turn) -> HandlerResult:
    may_be_advice = turn.parsed_message.intent_probabilities[turn.clause]["advice"] > _MIN_PERSONAL_INTENT_PROBABILITY
    other_clauses = [clause for clause in turn.parsed_message.clauses if clause != turn.clause]
    question = turn.services.answerer.build_question(
        turn.parsed_message, [turn.clause, *other_clauses[-3:]], turn.dialogue_state.speaker
    )
    question = replace(question, intent="advice" if may_be_advice else turn.intent)
    relevant_memories = turn.services.constraint_retriever.find_relevant_memories(
        question, [row.id for row in turn.save_result.rows]
    )
    # Constraints in the current message come first: "what can I cook, given that I'm allergic to eggs?"
    new_constraint_rows = turn.services.constraint_retriever.filter_constraints(turn.save_result.rows)
    hits = [
        candidate.hit
        for candidate in turn.services.answerer.wrap_rows(
            [*new_constraint_rows, *(relevant_memory.row for relevant_memory in relevant_memories)]
        )
    ]
    constraint_rows = [*new_constraint_rows, *(match.row for match in relevant_memories if match.is_constraint)]
    constraints = tuple(hit.memory for hit in hits if any(row.id == hit.memory.id for row in constraint_rows))
    background_memories = tuple(hit.memory for hit in hits if hit.memory not in constraints)
    # Also check highly relevant memories, in case a constraint was misclassified as a preference.
    checked_rows = [
        *constraint_rows,
        *(
            match.row
            for match in relevant_memories[:_MAX_CHECKED_MEMORIES]
            if match.logit > HIGH_RELEVANCE_LOGIT and turn.intent == "advice"
        ),
    ]
    context = GenerationContext(
        constraints,
        background_memories,
        tuple(dict.fromkeys(row.annotated_text.resolve_references() for row in checked_rows)),
    )
    return HandlerResult(_NO_CHAT_MODEL_REPLY, "model", hits, generation_context=context)


def _is_for_another_person(turn: Turn) -> bool:
    person_entities = (
        entity for clause in turn.parsed_message.clauses for entity in clause.entities if entity.kind == "who"
    )
    preceding_words = [
        word for entity in person_entities for word in tokenize_words(turn.parsed_message.text[: entity.start])[-1:]
    ]
    return rules.is_for_another_person(preceding_words)


def _try_memory_answer(turn: Turn) -> HandlerResult | None:
    """Return an answer from memory if the request may be personal and a memory answers it, else None."""
    parsed_message, clause = turn.parsed_message, turn.clause
    if clause.intent == "advice":
        return None
    query_terms = set(extract_terms(turn.clause_text))
    is_general = clause.intent == "general"
    are_all_terms_indexed = (
        is_general
        and len(query_terms) > 1
        and turn.services.answerer.has_terms(query_terms - select_numeric_terms(query_terms))
    )
    if (
        parsed_message.sum_probabilities(clause, QUESTION_INTENTS) > _MIN_PERSONAL_INTENT_PROBABILITY
        or is_general
        or parsed_message.get_entity_texts(clause, "who")
    ):
        result = questions.answer_question(turn)
        # Never delegate "What is in box B63?" or "How heavy is Pickle?" to the model, which would hallucinate.
        names_known_entity = is_general and any(turn.question.alias_map.aliases_by_name.values())
        if (
            result.basis == "memory"
            or names_known_entity
            or (are_all_terms_indexed and select_numeric_terms(query_terms))
        ):
            return result
    return None
