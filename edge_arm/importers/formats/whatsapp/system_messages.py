"""Detect system-generated text that WhatsApp attributes to a speaker."""

import re

_ATTACHMENT_PHRASES = (
    "file attached|archivo adjunto|arquivo anexado|ficheiro anexado|fichier joint|datei angehängt|file allegato"
    "|bestand bijgevoegd|dosya ekli|plik załączony|файл (?:прикрепл[её]н|добавлен|прикріплено)|ملف مرفق"
)
_DELETION_PHRASES = (
    "this message was deleted|you deleted this message|se eliminó este mensaje|eliminaste este mensaje"
    "|este mensaje fue eliminado|esta mensagem foi apagada|mensagem apagada|você apagou esta mensagem"
    "|diese nachricht wurde gelöscht|du hast diese nachricht gelöscht|ce message a été supprimé"
    "|vous avez supprimé ce message|questo messaggio è stato eliminato|hai eliminato questo messaggio"
    "|dit bericht is verwijderd|bu mesaj silindi|bu mesajı sildiniz|(?:это|данное) сообщение удалено"
    "|вы удалили (?:это|данное) сообщение|تم حذف هذه الرسالة|لقد حذفت هذه الرسالة|此消息已被?删除|[你您]删除了此消息"
)
_PLACEHOLDER_PATTERN = re.compile(
    rf"<[^<>]{{1,120}}>|\w+ omitted|null|(?:{_DELETION_PHRASES})[.。]?|missed (?:voice|video) call"
    rf"|.{{1,200}} \((?:{_ATTACHMENT_PHRASES})\)"
    # A WhatsApp-generated file name, in any language.
    r"|[a-z]{3}-\d{8}-WA\d{4}\S* ?[(（][^()]{1,40}[)）]"
    r"|messages and calls are end-to-end encrypted.*",
    re.IGNORECASE,
)
_EDITED_MARKER_PATTERN = re.compile(
    r" <[^<>]{0,40}(?:edit|bearbeitet|modifi|bewerkt|düzenlendi|изменено|تعديل|编辑)[^<>]{0,20}>\Z", re.IGNORECASE
)


def is_placeholder(line: str) -> bool:
    return bool(_PLACEHOLDER_PATTERN.fullmatch(line.strip()))


def extract_user_text(lines: list[str]) -> str:
    """Join the message `lines` without placeholder or edit marker. A caption after a placeholder is kept."""
    content_lines = lines[1:] if is_placeholder(lines[0]) else lines
    return _EDITED_MARKER_PATTERN.sub("", "\n".join(content_lines).strip())
