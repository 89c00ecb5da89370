"""Fit the linear adapter that maps question embeddings toward answer embeddings, used to rank recall candidates."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from edge_arm.models import load_embedder
from edge_arm.retrieval.embedding import ADAPTER_PATH
from training.sources import load_personas

SOFTMAX_SCALE = 20
WEIGHT_DECAY = 5


def map_questions_to_statements(persona):
    """Map each question to its statement. A fact is [statement, question, answer, optional second question]."""
    return {question: fact[0] for fact in persona["facts"] for question in fact[1::2]}


def fit_adapter(persona_embeddings):
    """Return the matrix under which each question selects its persona's correct statement, or no answer.

    Each item of `persona_embeddings` is (statement vectors, question vectors, target statement index per question).
    """
    dimension = persona_embeddings[0][0].shape[1]

    def compute_loss(parameters):
        matrix, no_answer_score = parameters[:-1].reshape(dimension, dimension).astype(np.float32), parameters[-1]
        total_loss, gradient, no_answer_gradient = (
            WEIGHT_DECAY * parameters[:-1] @ parameters[:-1],
            2 * WEIGHT_DECAY * matrix,
            0,
        )
        for statements, questions, target_indices in persona_embeddings:
            rows, statement_count = np.arange(len(questions)), len(statements)
            similarities = np.c_[(questions + questions @ matrix) @ statements.T, np.full(len(rows), no_answer_score)]
            errors = softmax(SOFTMAX_SCALE * similarities, axis=1).astype(np.float32)
            total_loss -= np.log(errors[rows, target_indices]).sum()
            errors[rows, target_indices] -= 1
            gradient += SOFTMAX_SCALE * questions.T @ (errors[:, :statement_count] @ statements)
            no_answer_gradient += SOFTMAX_SCALE * errors[:, statement_count].sum()
        return total_loss, np.r_[gradient.ravel(), no_answer_gradient]

    result = minimize(
        compute_loss, np.r_[np.zeros(dimension**2), 0.4], jac=True, method="L-BFGS-B", options={"maxiter": 30}
    )
    return result.x[:-1].reshape(dimension, dimension).astype(np.float32)


def embed_persona(persona, embed):
    """Return (statement vectors, question vectors, target indices).

    An unanswerable question targets the last index + 1.
    """
    statements = [fact[0] for fact in persona["facts"]]
    target_by_question = {
        question: statements.index(statement) for question, statement in map_questions_to_statements(persona).items()
    }
    target_by_question |= dict.fromkeys(persona["unanswerable"], len(statements))
    return embed(statements), embed(list(target_by_question)), np.array(list(target_by_question.values()))


def main(_data_directory):
    embed = load_embedder("minilm").embed
    np.save(
        ADAPTER_PATH, fit_adapter([embed_persona(persona, embed) for persona in load_personas()]).astype(np.float16)
    )
