"""Imported tables whose amounts are included in totals. The test clock is set to 3 March 2025."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.importers.formats.base import ParseHints
from edge_arm.importers.formats.tabular.cells import parse_numeric_cell
from edge_arm.importers.formats.tabular.column_inference import infer_table_schema
from edge_arm.text.table_amounts import CellAmount

GARAGE_QUESTION = "how much did I spend at the garage in February?"
SIGNED_STATEMENT = """Date,Description,Amount,Balance
28/01/2025,HILL GARAGE,-99.00,901.00
03/02/2025,HILL GARAGE,-45.10,855.90
03/02/2025,HILL GARAGE,-45.10,810.80
14/02/2025,CORNER BAKERY 2.50 OFF,-3.20,807.60
20/02/2025,HILL GARAGE,10.00,817.60
25/02/2025,NORVIK SALARY,"1,500.00","2,317.60"
"""
STATEMENT_LAYOUTS = {
    "signed": SIGNED_STATEMENT,
    "two columns, a preamble and a shop on the next row": """Account,12345678
Statement in GBP

Date,Details,Paid out,Paid in,Balance
03 Feb 2025,Card payment,45.10,,855.90
,HILL GARAGE,,,
03 Feb 2025,HILL GARAGE,45.10,,810.80
20 Feb 2025,HILL GARAGE,,10.00,820.80
Pending,HILL GARAGE,7.00,,
""",
    "a decimal comma": """Buchungstag;Valuta;Verwendungszweck;Betrag;Währung
03.02.2025;04.02.2025;HILL GARAGE;-1.045,10;EUR
20.02.2025;01.03.2025;HILL GARAGE;964,90;EUR
""",
    "a card with no header": """02/03/2025,HILL GARAGE,45.10
02/14/2025,HILL GARAGE,35.10
02/15/2025,CORNER BAKERY,3.20
02/20/2025,PAYMENT RECEIVED,+500.00
""",
    "signed, with a kind that is not always a direction": """Details,Posting Date,Description,Amount,Type
DEBIT,02/13/2025,HILL GARAGE,-20.00,Sale
DEBIT,02/13/2025,HILL GARAGE,-20.00,Sale
DEBIT,02/14/2025,HILL GARAGE,-20.20,Sale
DEBIT,02/14/2025,HILL GARAGE,-99.00,Pending
CHECK,02/15/2025,HILL GARAGE,-30.00,Sale
CREDIT,02/20/2025,HILL GARAGE,10.00,Return
""",
    "a column for the direction": """Date,Merchant,Type,Amount
2025-02-03,Hill Garage,Debit,$90.20
2025-02-20,Hill Garage,Credit,$10.00
""",
}


@pytest.fixture
def import_table(bank, tmp_path):
    def write_and_import(text, name="bank.csv", **options):
        (tmp_path / name).write_text(text)
        return " ".join(bank.ingest(tmp_path / name, **options).remarks.get(str(tmp_path / name), ()))

    return write_and_import


@pytest.mark.parametrize("layout", STATEMENT_LAYOUTS)
def test_statement_total_subtracts_refunds(chat, import_table, layout):
    assert import_table(STATEMENT_LAYOUTS[layout]).startswith("Counted in totals: dates from")
    answer = chat(GARAGE_QUESTION)
    assert (answer.basis, answer.value) == ("computed", "80.20") and "bank.csv" in answer.reply


def test_income_is_excluded_from_spending_total(chat, import_table):
    import_table(SIGNED_STATEMENT)
    assert chat("how much did I spend in February?").value == "83.40"
    assert chat(1, "how much salary did I get in February?").value == "1500.00"


def test_budget_and_average_support_statement_without_currency(bank, chat, import_table):
    import_table(SIGNED_STATEMENT)
    assert chat("what did I spend on average at the garage in February?").value == "45.10"
    bank.undo_import()
    import_table(SIGNED_STATEMENT.replace("GARAGE", "COFFEE"))
    assert (
        chat("my coffee budget is £100 a month", "how much of my coffee budget was left in February?").value == "19.80"
    )


def test_redacted_amount_is_not_detected_in_row():
    figure = CellAmount("200.00", "£", "Amount")
    assert figure.appears_in("Date: 02/03/2025; Shop: …; Amount: -£200")
    assert not figure.appears_in("Date: 02/03/2025; Shop: Clinic; Amount: …")


def test_overlapping_statements_count_each_row_once(bank, chat, import_table):
    import_table(SIGNED_STATEMENT)
    import_table(SIGNED_STATEMENT.replace("28/01/2025", "27/02/2025").replace("855.90", "1.00"), "later.csv")
    assert chat(GARAGE_QUESTION).value == "179.20"
    bank.undo_import()
    assert chat(GARAGE_QUESTION).value == "80.20"


def test_stated_and_imported_totals_are_reported_separately(chat, import_table):
    import_table(SIGNED_STATEMENT)
    reply = chat("spent £20 at the garage", "how much have I spent at the garage this year?").reply
    assert reply == "179.20 in bank.csv, and £20.00 that you told me of."


@pytest.mark.parametrize(
    ("csv_text", "option", "value"),
    [
        ("Date,Shop,Amount\n03/02/2025,Hill Garage,80.20\n04/02/2025,Bakery,1.00\n", "dates", "dmy"),
        (
            "Date,Shop,Amount\n2025-02-03,Hill Garage,80.20\n"
            + "2025-02-04,Bakery,1.00\n" * 3
            + "2025-02-05,Ana,-9.00\n",
            "spending",
            "positive",
        ),
        ("Date;Shop;Amount\n2025-02-03;Hill Garage;80,20\n2025-02-04;Bakery;1.5\n", "decimal", "comma"),
    ],
)
def test_ambiguous_table_is_excluded_from_totals_until_option_is_set(
    bank, chat, import_table, tmp_path, csv_text, option, value
):
    assert f"--{option}" in import_table(csv_text) and next(bank.browse("garage"))
    assert chat(GARAGE_QUESTION).basis != "computed"
    bank.ingest(tmp_path / "bank.csv", **{option: value})
    assert chat(GARAGE_QUESTION).value == "80.20" and len(list(bank.browse("garage"))) == 1


def test_fitness_log_is_summed_by_column_and_activity_type(chat, import_table):
    import_table(
        "Activity ID,Activity Type,Date,Distance (km),Calories\n1,Running,2025-02-03 07:10:00,5.2,410\n"
        '2,Cycling,2025-02-04 07:10:00,30.5,"1,020"\n3,Running,2025-02-09 08:00:00,10.1,800\n',
        "activities.csv",
    )
    assert chat("how many km did I run in February?").value == "15.3"
    assert chat(1, "how many calories did I burn in February?").value == "2230"


def test_purged_row_is_excluded_from_total_after_reimport(bank, chat, import_table):
    import_table(SIGNED_STATEMENT)
    assert bank.purge(next(bank.browse("bakery")).id).verified
    import_table(SIGNED_STATEMENT + "26/02/2025,HILL GARAGE,-1.00,0.00\n")
    assert chat("how much did I spend in February?").value == "81.20"


@given(
    st.decimals(0, 10**7, places=2),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["-{}", "({})", "{}-", "-£{}"]),
)
def test_amount_round_trips_in_every_number_format(amount, separators, layout):
    number = parse_numeric_cell(layout.format(f"{amount:,}".translate(str.maketrans(",.", separators))))
    assert (number.sign, number.decimal_separator, number.to_decimal(separators[1])) == (
        "-",
        separators[1],
        Decimal(amount),
    )


@pytest.mark.parametrize(
    ("csv_text", "expected_figures"),
    [
        ("Date,Total Steps,Time in bed\n2025-02-03,8123,440\n", [("8123", ""), ("440", "")]),
        ("Date,Type,Value\n2025-02-03,Weight,81.4\n", [("81.4", "")]),
        ("Date,Item,Price\n2025-02-03,Petrol,£1.459\n", [("1.459", "£")]),
        ("Date,Litres,Price,Total\n2025-02-03,40.1,1.459,58.51\n", [("58.51", "¤")]),
    ],
)
def test_currency_and_magnitude_are_inferred_per_column(csv_text, expected_figures):
    header, row = (line.split(",") for line in csv_text.splitlines())
    ledger = infer_table_schema(header, [row], ParseHints(), "", ",")
    assert [(figure.number, figure.unit) for figure in ledger.parse_row_figures(row)] == expected_figures
