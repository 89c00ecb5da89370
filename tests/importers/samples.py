"""Builders for files in third-party formats, and helpers that parse a file without a store."""

import io
import json
import zipfile
from datetime import UTC, datetime, timedelta
from xml.sax.saxutils import escape

import pypdf

from edge_arm.importers import formats
from edge_arm.importers.formats.base import FileParseError, InputFile, ParseHints

START_TIME = datetime(2024, 3, 12, 18, 30, tzinfo=UTC)
TEXT_ENCODERS = {
    "utf-8": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16-le": lambda text: f"\ufeff{text}".encode("utf-16-le"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "cp1252": lambda text: text.encode("cp1252"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no last line end": lambda text: text.rstrip("\n").encode(),
    "blank lines around": lambda text: f"\n\n{text}\n\n".encode(),
}


def to_bytes(content):
    if isinstance(content, bytes):
        return content
    return (content if isinstance(content, str) else json.dumps(content)).encode()


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(to_bytes(content))
    return path


def parse_content(name, content, dates=None):
    return list(formats.parse_file(InputFile(name, io.BytesIO(to_bytes(content)), ParseHints(dates))))


def list_item_texts(items):
    """Return the stripped text of each parsed item, or "! <location>" for a parse error."""
    return [f"! {item.location}" if isinstance(item, FileParseError) else item.text.strip() for item in items]


def to_jsonl(*messages):
    rows = (message if isinstance(message, dict) else {"text": message} for message in messages)
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, to_bytes(content))
    return buffer.getvalue()


def build_turns(texts):
    """Return (index, role, text, timestamp) tuples one minute apart, with alternating roles and the user first."""
    return [(n, ("user", "assistant")[n % 2], text, START_TIME + timedelta(minutes=n)) for n, text in enumerate(texts)]


def build_chatgpt_chat(name, *texts):
    mapping, parent = {"root": {"message": None, "parent": None, "children": [f"{name}0"]}}, "root"
    for n, role, text, timestamp in build_turns(texts):
        content = {"content_type": "text", "parts": [text]}
        message = {"author": {"role": role}, "create_time": timestamp.timestamp(), "content": content, "metadata": None}
        mapping[f"{name}{n}"] = {"message": message, "parent": parent, "children": [f"{name}{n + 1}"]}
        parent = f"{name}{n}"
    return {"title": None, "conversation_id": name, "mapping": mapping, "current_node": parent}


def build_claude_chat(name, *texts):
    messages = [
        {
            "uuid": f"{name}{n}",
            "parent_message_uuid": f"{name}{n - 1}",
            "sender": role.replace("user", "human"),
            "created_at": f"{timestamp:%Y-%m-%dT%H:%M:%S.%fZ}",
            "text": "This block is not supported on your current device yet.",
            "content": [{"type": "thinking", "thinking": "Let me see."}, {"type": "text", "text": text}],
        }
        for n, role, text, timestamp in build_turns(texts)
    ]
    return {"uuid": name, "name": "", "chat_messages": messages}


def build_open_webui_chat(name, *texts):
    messages = {
        f"{name}{n}": {
            "id": f"{name}{n}",
            "parentId": f"{name}{n - 1}" if n else None,
            "role": role,
            "content": text,
            "timestamp": int(timestamp.timestamp()),
        }
        for n, role, text, timestamp in build_turns(texts)
    }
    return {"id": name, "chat": {"history": {"messages": messages, "currentId": f"{name}{len(texts) - 1}"}}}


def build_pdf(*pages, password=None):
    pdf_name, pdf_dictionary = pypdf.generic.NameObject, pypdf.generic.DictionaryObject
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    fonts = pdf_dictionary(
        {pdf_name("/F1"): pdf_dictionary({pdf_name(key): pdf_name(value) for key, value in font.items()})}
    )
    writer, buffer = pypdf.PdfWriter(), io.BytesIO()
    for text in pages:
        page, stream = writer.add_blank_page(600, 800), pypdf.generic.DecodedStreamObject()
        stream.set_data(f"BT /F1 12 Tf 50 700 Td ({text}) Tj ET".encode())
        page[pdf_name("/Resources")] = pdf_dictionary({pdf_name("/Font"): fonts})
        page.replace_contents(stream)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="RC4-128")
    writer.write(buffer)
    return buffer.getvalue()


def build_docx_run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{escape(text)}</w:t></w:r>'


def build_docx_paragraph(*runs, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{''.join(runs)}</w:p>"


def build_docx_table(*rows):
    cells = ("".join(f"<w:tc>{cell}</w:tc>" for cell in row) for row in rows)
    return f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in cells)}</w:tbl>"


def build_docx_package(body, strict=False, **parts):
    """Return a .docx archive with `body`. `parts` maps additional part types to their XML content."""
    transitional_uri, strict_uri = "http://schemas.openxmlformats.org", "http://purl.oclc.org/ooxml"
    main_namespace = (
        f"{strict_uri}/wordprocessingml/main" if strict else f"{transitional_uri}/wordprocessingml/2006/main"
    )
    relationship_namespace = (
        f"{strict_uri}/officeDocument/relationships"
        if strict
        else f"{transitional_uri}/officeDocument/2006/relationships"
    )
    namespaces = (
        f'xmlns:w="{main_namespace}" xmlns:mc="{transitional_uri}/markup-compatibility/2006" '
        f'xmlns:m="{transitional_uri}/officeDocument/2006/math"'
    )

    def build_relationships(targets):
        rows = (
            f'<Relationship Id="{kind}" Type="{relationship_namespace}/{kind}" Target="{target}"/>'
            for kind, target in targets.items()
        )
        return f'<Relationships xmlns="{transitional_uri}/package/2006/relationships">{"".join(rows)}</Relationships>'

    members = {
        "_rels/.rels": build_relationships({"officeDocument": "/word/document.xml"}),
        "word/_rels/document.xml.rels": build_relationships({kind: f"{kind}.xml" for kind in parts}),
        "word/document.xml": f"<w:document {namespaces}><w:body>{body}</w:body></w:document>",
    }
    part_members = {
        f"word/{kind}.xml": f"<w:{kind} {namespaces}>{content}</w:{kind}>" for kind, content in parts.items()
    }
    return build_zip(members | part_members)


def build_docx(heading, text, *rows):
    body = build_docx_paragraph(
        build_docx_run(heading), properties='<w:pStyle w:val="Titre1"/>'
    ) + build_docx_paragraph(build_docx_run(text))
    body += build_docx_table(*([build_docx_paragraph(build_docx_run(cell)) for cell in row] for row in rows))
    return build_docx_package(body, styles='<w:style w:styleId="Titre1"><w:name w:val="heading 1"/></w:style>')
