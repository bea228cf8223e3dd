"""Reads the text of a PDF, Word, HTML, Markdown or text file, by page or by heading.

The libraries are those of the `documents` extra. Each is imported when a file first needs it.
"""

import logging
import re
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from io import BytesIO
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any

from wellkept._base.errors import InvalidInput, LimitExceeded, missing_extra
from wellkept._base.immutable import immutable
from wellkept._base.patterns import lazy_regex
from wellkept._base.values import MIB
from wellkept._memory.html_text import shown_text
from wellkept._memory.list_numbers import with_word_numbers
from wellkept._messages.message import encodable

MAX_FILE_BYTES = 256 * MIB
MAX_MARKUP_BYTES = 32 * MIB
"""The limit for an HTML, Markdown or text file, and for the XML inside a Word file."""
MAX_TEXT_CHARS = 32_000_000
MAX_SECTIONS = 10_000
MAX_TAGS, MAX_MARKDOWN_LINES = 2_000_000, 500_000
"""A parser makes objects for each tag or line, so these bound its memory where a size in bytes does not."""
_PDF_EXPANSION, _MAX_PDF_STREAM_BYTES = 100, 64 * MIB
"""One stream of a PDF may expand to this many times the whole file's size, and no more than this size."""
_PDF_STREAM_KINDS = ("zlib", "lzw", "run_length", "brotli", "array_based_stream")
_PDF_SECONDS, _PDF_BYTES_A_SECOND = 30, 10_000
"""The CPU time that a PDF gets, and its size for each further second. Pages can share a stream, so a small file
could otherwise take hours.
"""

_SUFFIXES = {
    ".pdf": "PDF",
    **dict.fromkeys((".docx", ".doc"), "Word"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "HTML"),
    **dict.fromkeys((".md", ".markdown"), "Markdown"),
    **dict.fromkeys((".txt", ".text", ".rst"), "text"),
}
_MEDIA_TYPES = {
    "application/pdf": "PDF",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "Word",
}
_LIBRARIES = ("pypdf", "mammoth", "lxml", "bs4", "markdown_it")
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
"""The container of old .doc files, and of newer Word files that have a password."""
_LIGATURE = lazy_regex("[\ufb00-\ufb06]")
_BREAK_AFTER_HYPHEN = lazy_regex(r"(?<=[^\W\d]-)\n(?=[^\W\d])")
_INVISIBLE = lazy_regex(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\xad\ufeff]")
"""A terminal's colour codes, control characters, soft hyphens and byte order marks."""
_FRONT_MATTER = lazy_regex(r"---\n(?=[\w-]+:).*?\n(?:---|\.\.\.)\n", re.DOTALL)

_WORD_BODY = lazy_regex(r"word/document\d?\.xml")
_WORD_NOTES = lazy_regex(r'<ol><li id="(?:foot|end)note-')
"""Mammoth lists a Word file's footnotes and endnotes after its last paragraph."""


@immutable
class DocumentSection:
    """A page, or the text from one heading to the next. A heading is also the first line of its `text`."""

    text: str
    page: int | None = None
    heading: str | None = None


OnPage = Callable[[int, int], None]
"""Is told how many pages of a PDF have been read, and how many it has."""


def can_read_documents() -> bool:
    """Whether the `documents` extra is installed."""
    return all(map(find_spec, _LIBRARIES))


def format_of(name: str, start: bytes = b"", media_type: str = "") -> str | None:
    """The format of a document, from its first bytes, media type or name. None if it is not a document."""
    if start.startswith(b"%PDF-"):
        return "PDF"
    return _MEDIA_TYPES.get(media_type.lower()) or _SUFFIXES.get(PurePosixPath(name).suffix.lower())


def check_size(size: int, format: str) -> None:
    limit = MAX_FILE_BYTES if format in ("PDF", "Word") else MAX_MARKUP_BYTES
    if size > limit:
        raise LimitExceeded(
            f"It is larger than the limit of {limit // MIB} MiB for {format} files. Split it."
        )


def read_document(
    data: bytes, format: str, on_page: OnPage = lambda done, total: None
) -> list[DocumentSection]:
    """A document's sections, in order. At least one has text, but a page may have none.

    Raises:
        InvalidInput: The file has no text, needs a password, is damaged or is over a limit.
        MissingExtra: The `documents` extra is not installed.
    """
    check_size(len(data), format)
    if not data:
        raise InvalidInput("It is empty.")
    try:
        sections = _pdf(data, on_page) if format == "PDF" else _within_limits(_BY_HEADING[format](data))
    except ImportError:
        raise missing_extra("Reading documents", "documents") from None
    except InvalidInput:
        raise
    except Exception:  # noqa: BLE001 - parsers raise all kinds of errors, whose messages may quote the file.
        raise InvalidInput(f"It is damaged, or is not a {format} file. Save or download it again.") from None
    if not any(each.text for each in sections):
        scan = (
            " If it is a scan, add a text layer with an OCR program first."
            if format in ("PDF", "Word")
            else ""
        )
        raise InvalidInput(f"It has no text.{scan}")
    return sections


def _within_limits(sections: Iterable[DocumentSection]) -> list[DocumentSection]:
    kept: list[DocumentSection] = []
    room = MAX_TEXT_CHARS
    for each in sections:
        kept.append(replace(each, text=encodable(_INVISIBLE.sub("", each.text)).strip()))
        if (room := room - len(each.text)) < 0 or len(kept) > MAX_SECTIONS:
            raise _too_long()
    return kept


def _too_long() -> LimitExceeded:
    return LimitExceeded(
        f"It is over the limit of {MAX_SECTIONS:,} pages or headings, or {MAX_TEXT_CHARS:,} characters. Split it."
    )


def _check_count(found: int, limit: int, what: str) -> None:
    if found > limit:
        raise LimitExceeded(f"It is over the limit of {limit:,} {what}. Split it.")


def _pdf(data: bytes, on_page: OnPage) -> list[DocumentSection]:
    import pypdf

    # pypdf logs each flaw that it repairs. With no handler, Python would print all of those.
    if not (logger := logging.getLogger("pypdf")).handlers:
        logger.addHandler(logging.NullHandler())
    expanded = min(MIB + _PDF_EXPANSION * len(data), _MAX_PDF_STREAM_BYTES)
    limits: dict[str, Any] = {f"{kind}_maximum_output_length": expanded for kind in _PDF_STREAM_KINDS}
    try:
        with pypdf.apply_configuration(**limits):
            # It opens a file that is encrypted only to restrict printing or copying.
            pages = pypdf.PdfReader(BytesIO(data)).pages
            if len(pages) > MAX_SECTIONS:
                raise _too_long()
            return _within_limits(_pages(pages, _PDF_SECONDS + len(data) / _PDF_BYTES_A_SECOND, on_page))
    except pypdf.errors.FileNotDecryptedError:
        raise _encrypted() from None
    except pypdf.errors.LimitReachedError:
        raise _too_complex() from None


def _pages(pages: Sequence[Any], seconds: float, on_page: OnPage) -> Iterator[DocumentSection]:
    deadline = time.thread_time() + seconds

    def check_time(*_: object) -> None:
        if time.thread_time() > deadline:
            raise _too_complex()

    for number, page in enumerate(pages, 1):
        text = page.extract_text(visitor_operand_before=check_time)
        check_time()
        text = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
        # Search finds "notice" in "no-tice", but only if the halves are on one line.
        yield DocumentSection(_BREAK_AFTER_HYPHEN.sub("", text), page=number)
        on_page(number, len(pages))


def _too_complex() -> LimitExceeded:
    return LimitExceeded("Its pages expand to far more than its size. Print it to a new PDF first.")


def _encrypted() -> InvalidInput:
    return InvalidInput("It is encrypted. Save a copy without the password, and import that.")


def _word(data: bytes) -> list[DocumentSection]:
    import mammoth

    if data.startswith(_OLE_SIGNATURE) and "EncryptedPackage".encode("utf-16-le") in data:
        raise _encrypted()
    if data.startswith((_OLE_SIGNATURE, rb"{\rtf")):
        raise InvalidInput("It is in an old Word format. Save it as .docx, and import that.")
    converted = mammoth.convert_to_html(
        _prepared(data),
        style_map="p[style-name='Title'] => h1:fresh",
        include_embedded_style_map=False,
        convert_image=lambda image: [],
    )
    html = _WORD_NOTES.sub(r"<h1>Footnotes</h1>\g<0>", converted.value, count=1)
    # The true numbers are in the text by now. Mammoth's lists would start again at 1 after any other paragraph.
    return _html_sections(html.replace("<ol>", "<ul>").replace("</ol>", "</ul>"))


def _prepared(docx: bytes) -> BytesIO:
    """A copy of a Word file with only its XML, and with the numbers of lists as text.

    The XML is checked against the limit before any is expanded.
    """
    import zipfile

    copy = BytesIO()
    with zipfile.ZipFile(BytesIO(docx)) as old, zipfile.ZipFile(copy, "w") as new:
        parts = [each for each in old.infolist() if each.filename.lower().endswith((".xml", ".rels"))]
        if sum(each.file_size for each in parts) > MAX_MARKUP_BYTES:
            raise LimitExceeded(
                f"It expands to more than the limit of {MAX_MARKUP_BYTES // MIB} MiB. Split it."
            )
        tags, files = 0, {}
        for each in parts:
            if each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile  # Word uses no other method, and zipfile cannot bound their output.
            with old.open(each) as part:
                xml = part.read(each.file_size)
            _check_count(tags := tags + xml.count(b"<"), MAX_TAGS, "tags")
            files[each.filename] = xml
        for name, xml in files.items():
            if _WORD_BODY.fullmatch(name) and (numbering := files.get("word/numbering.xml")):
                new.writestr(name, with_word_numbers(xml, numbering, files.get("word/styles.xml")))
            else:
                new.writestr(name, xml)
    return copy


def _html(data: bytes) -> list[DocumentSection]:
    _check_count(data.count(b"<"), MAX_TAGS, "tags")
    return _html_sections(_decoded(data, is_html=True))


def _html_sections(html: str) -> list[DocumentSection]:
    return [DocumentSection(text, heading=heading) for heading, text in shown_text(html)]


def _markdown(data: bytes) -> Iterator[DocumentSection]:
    from markdown_it import MarkdownIt

    text = _decoded(data)
    _check_count(text.count("\n"), MAX_MARKDOWN_LINES, "lines")
    lines = text.split("\n")
    # The line that closes front matter would make a heading of the line above it.
    hidden = front[0].count("\n") if (front := _FRONT_MATTER.match(text)) else 0
    tokens = MarkdownIt().disable("inline").parse("\n" * hidden + "\n".join(lines[hidden:]))
    starts: list[tuple[int, str | None]] = [(0, None)]
    inline = MarkdownIt()
    for token, content in pairwise(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            spans = inline.parseInline(content.content)[0].children or []
            words = (
                each.content or " " * (each.type == "softbreak")
                for each in spans
                if each.type != "html_inline"
            )
            starts.append((token.map[0], "".join(words).strip() or None))
    for (start, heading), (stop, _) in pairwise([*starts, (len(lines), None)]):
        yield DocumentSection("\n".join(lines[start:stop]), heading=heading)


def _text(data: bytes) -> Iterator[DocumentSection]:
    yield DocumentSection(_decoded(data))


def _decoded(data: bytes, *, is_html: bool = False) -> str:
    from bs4 import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=["utf-8"], is_html=is_html).unicode_markup
    if text is None or "\0" in text:
        raise InvalidInput("It is not text: it has NUL bytes or an unknown encoding. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


_BY_HEADING: dict[str, Callable[[bytes], Iterable[DocumentSection]]] = {
    "Word": _word,
    "HTML": _html,
    "Markdown": _markdown,
    "text": _text,
}
