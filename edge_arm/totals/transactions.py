"""Select the rows of imported tables, such as bank statements and activity logs, that match a question."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal

from edge_arm.nlu import rules
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.retrieval.qa.question import Question
from edge_arm.storage.rows import MemoryRow
from edge_arm.text.amounts import Amount
from edge_arm.text.table_amounts import CellAmount
from edge_arm.text.tokens import extract_terms
from edge_arm.totals.aggregation import AmountRecord, DateRange, MatchedAmount, is_about_spending

_MAX_SCORED_PAYEES = 300
"""The number of most frequent payees that the cross-encoder scores."""
_MATCH_LOGIT_MARGIN = 1.0
_MAX_PAYEE_TERMS = 3
"""Terms beyond this count may be a note or a category, which can differ between two exports."""


def find_matching_amounts(
    question: Question, rows: Sequence[MemoryRow], date_range: DateRange | None, cross_encoder: CrossEncoder
) -> list[MatchedAmount]:
    """Return the amounts in `rows` that match `question` within `date_range`, oldest first."""
    transactions = list(_iter_unique_amounts(rows, date_range))
    payments, measurements = (
        [transaction for transaction in transactions if transaction.amount.is_money == is_money]
        for is_money in (True, False)
    )
    matches = _match_measurements(question, measurements, cross_encoder) or _match_payments(
        question, payments, rows, cross_encoder
    )
    return sorted(matches, key=lambda transaction: (transaction.record.day, transaction.record.row.id))


def _iter_unique_amounts(rows: Sequence[MemoryRow], date_range: DateRange | None) -> Iterator[MatchedAmount]:
    """Yield the amounts in `rows`, deduplicating overlapping statements.

    Identical rows are yielded as many times as they occur in the file that has the most of them.
    """
    count_by_source, yielded_counts = Counter[object](), Counter[object]()
    for row in rows:
        if (
            row.table_amounts
            and row.status == "active"
            and (not date_range or date_range[0] <= row.reference_date <= date_range[1])
        ):
            description = _extract_description(row)
            key = (
                row.reference_date,
                tuple(_extract_payee_terms(description)[:_MAX_PAYEE_TERMS]),
                tuple(Decimal(figure.number) for figure in row.table_amounts),
            )
            count_by_source[row.source, key] += 1
            if count_by_source[row.source, key] > yielded_counts[key]:
                yielded_counts[key] += 1
                yield from (_build_matched_amount(row, figure, description) for figure in row.table_amounts)


def _extract_description(row: MemoryRow) -> str:
    values = (part.partition(": ")[2] or part for part in row.text.split("; "))
    return " ".join(value for value in values if sum(map(str.isalpha, value)) > sum(map(str.isdigit, value)))


def _extract_payee_terms(description: str) -> list[str]:
    return [term for term in extract_terms(description) if term.isalpha() and term not in rules.TRANSACTION_TYPE_TERMS]


def _build_matched_amount(row: MemoryRow, figure: CellAmount, description: str) -> MatchedAmount:
    amount = Amount(Decimal(figure.number), figure.unit)
    if not amount.is_money:
        amount, description = (
            amount._replace(unit=figure.unit or figure.column.lower()),
            f"{figure.column}: {description}",
        )
    intent = "refund" if amount.is_money and amount.number < 0 else "amount"
    amount = amount._replace(number=abs(amount.number)) if amount.is_money else amount
    group_key = frozenset(_extract_payee_terms(description))
    return MatchedAmount(AmountRecord(row, intent, description, row.reference_date, (amount,), group_key), amount)  # type: ignore[arg-type]


def _match_payments(
    question: Question, transactions: list[MatchedAmount], rows: Sequence[MemoryRow], cross_encoder: CrossEncoder
) -> list[MatchedAmount]:
    """Return the payments that match `question`. A credit offsets spending only if it came from a known payee."""
    text = question.query.text
    if not transactions or (rules.asks_how_many(text) and not rules.asks_how_many_times(text)):
        return []
    debits = [transaction for transaction in transactions if transaction.record.intent == "amount"]
    all_debit_rows = (
        (row for row in rows if row.table_amounts and row.table_amounts[0].number[0] != "-")
        if len(debits) < len(transactions)
        else ()
    )
    payee_keys = {transaction.record.group_key for transaction in debits} | {
        frozenset(_extract_payee_terms(_extract_description(row))) for row in all_debit_rows
    }
    is_spending = is_about_spending(cross_encoder, question)
    if not (topic_terms := _extract_topic_terms(question)):
        if is_spending:
            return [
                transaction
                for transaction in transactions
                if transaction.record.group_key in payee_keys or rules.mentions_refund(transaction.record.resolved_text)
            ]
        is_money_question = not rules.MONEY_FRAMING_TERMS.isdisjoint(extract_terms(question.query.text))
        return [
            _to_income(credit)
            for credit in transactions
            if is_money_question and credit.record.intent == "refund" and credit.record.group_key not in payee_keys
        ]
    matches = [transaction for transaction in transactions if topic_terms <= transaction.record.group_key]
    if not matches and is_spending and cross_encoder.is_ready():
        description_by_key = {transaction.record.group_key: transaction.record.resolved_text for transaction in debits}
        most_common_payees = Counter(transaction.record.group_key for transaction in debits).most_common(
            _MAX_SCORED_PAYEES
        )
        probe_texts = {
            group_key: f"I spent £9 at {description_by_key[group_key].title()}." for group_key, _ in most_common_payees
        }
        matching_keys = {
            group_key
            for group_key in probe_texts
            if cross_encoder.score_answer(question.query.text, probe_texts[group_key]).logit > _MATCH_LOGIT_MARGIN
        }
        matches = [transaction for transaction in transactions if transaction.record.group_key in matching_keys]
    return (
        matches
        if any(transaction.record.group_key in payee_keys for transaction in matches)
        else list(map(_to_income, matches))
    )


def _to_income(transaction: MatchedAmount) -> MatchedAmount:
    return transaction._replace(record=transaction.record._replace(intent="amount"))


def _match_measurements(
    question: Question, measurements: list[MatchedAmount], cross_encoder: CrossEncoder
) -> list[MatchedAmount]:
    """Return the values of the best-matching column, restricted to rows matching a term such as "run", if any."""
    question_terms, columns = set(extract_terms(question.query.text)), defaultdict[str, list[MatchedAmount]](list)
    for measurement in measurements:
        columns[measurement.record.resolved_text.partition(": ")[0]].append(measurement)
    scores = {}
    for column_name, column_values in columns.items():
        column_terms = set(extract_terms(f"{column_name} {column_values[0].amount.unit}"))
        matching_values = [
            measurement
            for measurement in column_values
            if (measurement.record.group_key - column_terms) & question_terms
        ]
        columns[column_name], sample = matching_values or column_values, (matching_values or column_values)[-1]
        if column_terms & question_terms or matching_values:
            probe_text = f"{sample.record.resolved_text} {sample.amount}"
            scores[column_name] = (
                len(column_terms & question_terms),
                cross_encoder.score_answer(question.query.text, probe_text).logit,
            )
    best_column = max(scores, key=scores.__getitem__, default=None)
    return (
        columns[best_column]
        if best_column is not None and (scores[best_column][0] or scores[best_column][1] > -_MATCH_LOGIT_MARGIN)
        else []
    )


def _extract_topic_terms(question: Question) -> set[str]:
    question_terms = set(question.query.terms) & set(extract_terms(question.query.text))
    return question_terms - rules.MONEY_FRAMING_TERMS - rules.AGGREGATE_FRAMING_TERMS
