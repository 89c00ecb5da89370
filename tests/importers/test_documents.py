"""Parsing of Markdown, HTML, PDF, Word and CSV files."""

import csv
import io
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.importers.formats.base import FileParseError
from tests.importers.samples import (
    build_docx,
    build_docx_package,
    build_docx_paragraph,
    build_docx_run,
    build_docx_table,
    build_pdf,
    list_item_texts,
    parse_content,
)

EXPECTED_ROWS = ["Item: tent; Price: 12,50", "Item: skates; Price: 7,00"]


def test_front_matter_is_kept_verbatim_even_if_invalid_yaml():
    [note] = parse_content("a.md", "---\ndate: 2021-06-05\ncountry: NO\ncode: 0123\ntags: [a: b: c\n---\n# Trip\n")
    assert note.text == "date: 2021-06-05\ncountry: NO\ncode: 0123\ntags: [a: b: c\n\n# Trip\n"
    assert note.timestamp.date() == date(2021, 6, 5)


def test_invalid_front_matter_date_is_ignored():
    assert parse_content("a.md", "---\ndate: 2021-13-45\n---\nText.")[0].timestamp is None


def test_long_document_is_split_into_lossless_chunks():
    text = "".join(f"Paragraph {n} has\ntwo lines.\n\n" for n in range(10_000))
    chunks = parse_content("a.txt", text)
    assert [chunk.is_continuation for chunk in chunks] == [False, True, True, True]
    assert all(chunk.text.startswith("Paragraph") for chunk in chunks)
    assert "".join(chunk.text for chunk in chunks) == text


def test_html_yields_visible_text():
    [page] = parse_content(
        "a.html",
        "<title>Boiler</title><style>p {}</style><nav>Home</nav><h1>Service</h1><script>go()</script>"
        "<p>Call <b>Os</b>kar &amp;\n sons<!-- no --></p><ul><li>One<li>Two</ul><table><tr><td>K7<td>tent</table>",
    )
    assert page.title == "Boiler"
    assert page.text.strip().split("\n\n") == ["# Service", "Call Oskar & sons", "One", "Two", "K7 tent"]


@pytest.mark.parametrize("password", [None, ""])
def test_pdf_without_user_password_yields_every_page(password):
    assert list_item_texts(parse_content("a.pdf", build_pdf("Page one.", "", "Page three.", password=password))) == [
        "Page one.\n\nPage three."
    ]


def test_docx_yields_headings_paragraphs_and_tables():
    assert list_item_texts(parse_content("a.docx", build_docx("Crates", "In the loft.", ("K7", "tent")))) == [
        "# Crates\n\nIn the loft.\n\nK7 | tent"
    ]


def build_docx_field(code, result="", form=""):
    begin = f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{form}</w:ffData></w:fldChar></w:r>'
    separate, end = (f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>' for kind in ("separate", "end"))
    return f"{begin}<w:r><w:instrText>CODE</w:instrText></w:r>{code}{separate}{build_docx_run(result)}{end}"


TEXT_BOX_XML = f"<w:txbxContent>{build_docx_paragraph(build_docx_run('Boxed'))}</w:txbxContent>"
DROPDOWN_XML = '<w:ddList><w:result w:val="1"/><w:listEntry w:val="no"/><w:listEntry w:val="yes"/></w:ddList>'
STYLES_XML = (
    '<w:style w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>'
    '<w:style w:styleId="Heir"><w:basedOn w:val="Secret"/></w:style>'
)
INLINE_MARKUP_CASES = {
    "inserted": (f"<w:ins>{build_docx_run('new')}</w:ins>", "(new)"),
    "deleted": ("<w:del><w:r><w:tab/><w:delText>old</w:delText></w:r></w:del>", "()"),
    "moved": (f"<w:moveFrom>{build_docx_run('from')}</w:moveFrom><w:moveTo>{build_docx_run('to')}</w:moveTo>", "(to)"),
    "control": (f"<w:sdt><w:sdtContent>{build_docx_run('AB-1')}</w:sdtContent></w:sdt>", "(AB-1)"),
    "prompt": (
        f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{build_docx_run('Type')}</w:sdtContent></w:sdt>",
        "()",
    ),
    "link": (f"<w:hyperlink><w:smartTag>{build_docx_run('here')}</w:smartTag></w:hyperlink>", "(here)"),
    "hidden": (build_docx_run("no", "<w:vanish/>") + build_docx_run("yes", '<w:vanish w:val="0"/>'), "(yes)"),
    "hidden by style": (build_docx_run("no", '<w:rStyle w:val="Heir"/>'), "()"),
    "struck": (build_docx_run("n", "<w:strike/>") + build_docx_run("ot", "<w:strike/>"), "(~~not~~)"),
    "field in a field": (build_docx_field(build_docx_field("", "inner"), "outer"), "(outer)"),
    "tick box": (build_docx_field("", form='<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>'), "(☒)"),
    "list": (build_docx_field("", form=DROPDOWN_XML), "(yes)"),
    "signs": ('<w:r><w:sym w:font="Symbol" w:char="F06D"/><w:noBreakHyphen/><w:tab/></w:r>', "(µ-\t)"),
    "fraction": ("<m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f>", "(1/2)"),
    "text box": (
        f"<w:r><mc:AlternateContent><mc:Choice>{TEXT_BOX_XML}</mc:Choice><mc:Fallback>{TEXT_BOX_XML}</mc:Fallback>"
        "</mc:AlternateContent></w:r>",
        "()\n\nBoxed",
    ),
    "footnote": ('<w:r><w:footnoteReference w:id="2"/></w:r>', "()\n\nNoted"),
}


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("kind", INLINE_MARKUP_CASES)
def test_docx_inline_markup_yields_visible_text(kind, strict):
    markup, expected_text = INLINE_MARKUP_CASES[kind]
    footnotes = f'<w:footnote w:id="2">{build_docx_paragraph(build_docx_run("Noted"))}</w:footnote>'
    content = build_docx_package(
        build_docx_paragraph(build_docx_run("("), markup, build_docx_run(")")),
        strict,
        styles=STYLES_XML,
        footnotes=footnotes,
    )
    assert list_item_texts(parse_content("a.docx", content)) == [expected_text]


def test_docx_deleted_paragraph_mark_joins_text_and_deleted_row_is_omitted():
    body = build_docx_paragraph(build_docx_run("Ana is "), properties="<w:rPr><w:del/></w:rPr>") + build_docx_paragraph(
        build_docx_run("well.")
    )
    body += "<w:tbl><w:tr><w:trPr><w:del/></w:trPr>"
    body += f"<w:tc>{build_docx_paragraph(build_docx_run('Gone'))}</w:tc></w:tr></w:tbl>"
    assert list_item_texts(parse_content("a.docx", build_docx_package(body))) == ["Ana is well."]


def test_docx_headers_and_footers_are_deduplicated():
    letterhead = build_docx_paragraph(build_docx_run("Policy AB-1"))
    content = build_docx_package(
        build_docx_paragraph(build_docx_run("Dear Ana")),
        header=letterhead,
        footer=letterhead + build_docx_paragraph(build_docx_run("Ghent")),
    )
    assert list_item_texts(parse_content("a.docx", content)) == ["Dear Ana\n\nPolicy AB-1\n\nGhent"]


def test_docx_unconverted_content_is_reported():
    document, skip = parse_content(
        "a.docx", build_docx_package(build_docx_paragraph(build_docx_run("Kept.")), aFChunk="")
    )
    assert (document.text.strip(), "save it again" in skip.reason) == ("Kept.", True)


BLOCK_WRAPPERS = [
    lambda inner_xml: build_docx_table([inner_xml]),
    lambda inner_xml: f"<w:sdt><w:sdtContent>{inner_xml}</w:sdtContent></w:sdt>",
    lambda inner_xml: build_docx_paragraph(
        f"<w:ins><w:r><w:pict><w:txbxContent>{inner_xml}</w:txbxContent></w:pict></w:r></w:ins>"
    ),
]


@given(st.lists(st.lists(st.sampled_from(BLOCK_WRAPPERS), max_size=4), min_size=1, max_size=5))
def test_nested_docx_paragraphs_are_parsed_once_in_order(nestings):
    body = ""
    for number, wrappers in enumerate(nestings):
        block = build_docx_paragraph(build_docx_run(str(number)))
        for wrap in wrappers:
            block = wrap(block)
        body += block
    assert parse_content("a.docx", build_docx_package(body))[0].text.split() == [
        str(number) for number in range(len(nestings))
    ]


@pytest.mark.parametrize(
    "content",
    [
        'Item,Price\ntent,"12,50"\nskates,"7,00"\n',
        '"Item", "Price"\n"tent", "12,50"\n"skates", "7,00"\n',
        "Item;Price\ntent;12,50\nskates;7,00\n",
        "Item\tPrice\ntent\t12,50\nskates\t7,00\n",
        "Item | Price\ntent | 12,50\nskates | 7,00\n",
        "sep=;\nItem;Price\ntent;12,50\nskates;7,00\n",
        "Loft, March\n\nItem;Price\ntent;12,50\nskates;7,00\n",
        "Loft;\n;\nItem;Price\ntent;12,50\n;\nskates;7,00\n",
        ";Item;Price;\n;tent;12,50;\n;skates;7,00;\n",
    ],
)
def test_csv_row_is_parsed_with_column_names(content):
    assert list_item_texts(parse_content("a.csv", content)) == EXPECTED_ROWS


def test_csv_title_line_is_added_to_row_title():
    assert parse_content("kit.csv", "In the loft\nItem,Crate\ntent,K7\n")[0].title == "kit In the loft"


def test_ragged_rows_and_multiline_cells_are_preserved():
    content = 'Item,Note\ntent,"torn\nsep=arately packed"\nskates\nrope,long,red\nmap,old\n'
    assert list_item_texts(parse_content("a.csv", content)) == [
        "Item: tent; Note: torn\nsep=arately packed",
        "Item: skates",
        "Item: rope; Note: long; red",
        "Item: map; Note: old",
    ]


def test_single_row_csv_is_kept():
    assert list_item_texts(parse_content("a.csv", "tent,K7\n")) == ["tent; K7"]


@pytest.mark.parametrize(
    ("content", "expected_first_row"),
    [
        ("tent,K7\nskates,K9\n", "tent; K7"),
        ("2024-03-01,71.5\n2024-03-02,71.2\n", "2024-03-01; 71.5"),
        ("Ana,ana@example.org\nBob,bob@example.org\n", "Ana; ana@example.org"),
        ("Ana,Ghent\nBob,Leeds\nCara,Ghent\n", "Ana; Ghent"),
        ("Item,2023,2024\nrent,700,750\ngas,80,95\n", "Item: rent; 2023: 700; 2024: 750"),
        ("Item,Q1,Q2\nrent,700,750\n", "Item: rent; Q1: 700; Q2: 750"),
        ("Name,Town\nAna,Ghent\nName,Town\nBob,Leeds\n", "Name: Ana; Town: Ghent"),
    ],
)
def test_first_row_is_header_unless_it_resembles_data_rows(content, expected_first_row):
    assert list_item_texts(parse_content("a.csv", content))[0] == expected_first_row


@pytest.mark.parametrize("later_row", ['rope,"long, red"', 'rope,"long"', 'nail,5"', "rope,long"])
def test_unclosed_quote_error_reports_line_number(later_row):
    with pytest.raises(FileParseError, match="never closed") as exc_info:
        parse_content("a.csv", f'Item,Note\n\nmap,old\ntent,"torn\nskates,blunt\n{later_row}\npeg,bent\n')
    assert exc_info.value.location == "line 4"


@given(st.lists(st.text('ab "\n', min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5))
def test_quoted_cells_round_trip(notes):
    buffer = io.StringIO()
    csv.writer(buffer).writerows([("Number", "Note"), *enumerate(notes)])
    assert list_item_texts(parse_content("a.csv", buffer.getvalue())) == [
        f"Number: {n}; Note: {note}" for n, note in enumerate(notes)
    ]


def test_unclosed_quote_in_message_table_is_rejected():
    with pytest.raises(FileParseError, match="never closed"):
        parse_content("a.csv", 'text,role\n"One,user\nTwo,user\nThree,user\n')


@pytest.mark.parametrize(
    "timestamp",
    [
        "2024-03-13 18:30",
        "13/03/2024 18:30",
        "3/13/24 6:30 PM",
        "13.03.2024 18:30",
        "2024/03/13 18:30",
        "13 Mar 2024 18:30",
    ],
)
def test_message_table_parses_spreadsheet_timestamp_formats(timestamp):
    [entry] = parse_content("a.csv", f"Speaker;Text;At\nAna;Hello;{timestamp}\n")
    assert (entry.speaker, entry.text, entry.timestamp) == ("Ana", "Hello", datetime(2024, 3, 13, 18, 30).astimezone())


def test_ambiguous_csv_dates_require_date_order():
    content = "text,at\nHello,03/04/2024\n"
    with pytest.raises(FileParseError, match="--dates dmy or mdy"):
        parse_content("a.csv", content)
    assert [parse_content("a.csv", content, order)[0].timestamp.month for order in ("dmy", "mdy")] == [4, 3]


@pytest.mark.parametrize("timestamp", ["March", "03/13/2024", "45364"])
def test_partial_or_inconsistent_date_is_reported(timestamp):
    assert list_item_texts(parse_content("a.csv", f"text,at\nOne,14/03/2024\nTwo,{timestamp}\n")) == ["One", "! row 2"]
