"""Turns HTML into the text that a browser would show, cut at its headings."""

from collections.abc import Mapping
from typing import NamedTuple

from wellkept._base.errors import LimitExceeded
from wellkept._base.patterns import lazy_regex
from wellkept._memory.list_numbers import HTMLList

Section = tuple[str | None, str]
"""A heading, and the text from it to the next one. What comes before the first heading has none."""

_HEADING_TAGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_MAX_DEPTH = 5000
_UNSHOWN_TAGS = {"script", "style", "template", "noscript", "svg", "nav", "del", "s", "strike"}
_UNSHOWN_STYLE = lazy_regex(r"(?i)(?<![\w-])display\s*:\s*none")
_GAPS = ("", " ", " | ", "\n", "\n\n")
"""What can separate two pieces of HTML text. Where several meet, the last of these wins."""
_GAP_AROUND = (
    dict.fromkeys(("td", "th"), " | ")
    | dict.fromkeys(("div", "br", "li", "tr", "dt", "dd", "caption", "figcaption", "summary", "option"), "\n")
    | dict.fromkeys(("header", "footer", "main", "aside", "section", "article", "address", "title"), "\n\n")
    | dict.fromkeys((*_HEADING_TAGS, "p", "pre", "table", "ul", "ol", "blockquote", "dl", "hr"), "\n\n")
)


def shown_text(html: str) -> list[Section]:
    from lxml import etree  # type: ignore[import-untyped]

    parser = etree.HTMLParser(target=_ShownText(), huge_tree=True)
    parser.feed(html)
    sections: list[Section] = parser.close()
    return sections


class _Element(NamedTuple):
    """An open HTML element, with what it inherits from those around it."""

    tag: str = ""
    gap: str = ""
    hidden: bool = False
    in_cell: bool = False
    preformatted: bool = False
    numbers: HTMLList | None = None


def _is_unshown(tag: str, attributes: Mapping[str, str]) -> bool:
    """Whether an element is not displayed, is struck out, or is the link that a manual puts after a heading."""
    if tag in _UNSHOWN_TAGS or "hidden" in attributes:
        return True
    return "headerlink" in attributes.get("class", "") or bool(
        _UNSHOWN_STYLE.search(attributes.get("style", ""))
    )


class _ShownText:
    """Collects what a browser would show, from the events of lxml's parser. No tree is built."""

    def __init__(self) -> None:
        self._sections: list[Section] = []
        self._open = [_Element()]
        self._pieces: list[str] = []
        self._gap = ""
        self._cells_begun = 0
        """How many cells of this row have begun since the last text. All but the last of them are empty."""
        self._heading: str | None = None
        self._in_heading = False
        self._marker = ""
        """The number of a list item that has had no text yet."""

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if len(self._open) > _MAX_DEPTH:
            raise LimitExceeded(f"It is over the limit of {_MAX_DEPTH:,} tags inside each other. Split it.")
        outer = self._open[-1]
        hidden = outer.hidden or _is_unshown(tag, attributes)
        # Word wraps each cell's text in a paragraph, and a row should stay on one line.
        gap = "" if hidden else " " if outer.in_cell and tag == "p" else _GAP_AROUND.get(tag, "")
        numbers = (
            HTMLList(attributes) if tag == "ol" else None if tag in ("ul", "menu", "li") else outer.numbers
        )
        self._open.append(
            _Element(
                tag, gap, hidden, outer.in_cell or gap == " | ", outer.preformatted or tag == "pre", numbers
            )
        )
        if tag == "li" and outer.numbers and not hidden:
            self._marker += outer.numbers.marker(attributes)
        self._separate(gap)
        self._cells_begun += gap == " | "
        if tag in _HEADING_TAGS and not hidden:
            self._end_section()
            self._in_heading = True

    def end(self, tag: str) -> None:
        closed = self._open.pop()
        self._separate(closed.gap)
        if tag == "li" and not closed.hidden:
            self._marker = ""
        if tag in ("tr", "table"):
            self._cells_begun = 0
        if tag in _HEADING_TAGS and self._in_heading:
            self._in_heading = False
            # Generators of manuals end a heading with this mark, as a link to it.
            if title := " ".join("".join(self._pieces).split()).rstrip("¶ "):
                self._heading, self._pieces = title, [title]

    def data(self, text: str) -> None:
        if self._open[-1].hidden:
            return
        exact = self._open[-1].preformatted
        self._separate(" " if text[:1].isspace() and not exact else "")
        if words := text if exact else " ".join(text.split()):
            self._pieces += [
                self._gap or self._power_sign(words),
                "| " * (self._cells_begun - 1),
                self._marker + words,
            ]
            self._cells_begun, self._marker = 0, ""
            self._gap = " " if text[-1].isspace() and not exact else ""

    def close(self) -> list[Section]:
        self._end_section()
        return self._sections

    def _power_sign(self, words: str) -> str:
        """Keeps a raised number, such as a power or a footnote's, from becoming digits of the number before it."""
        follows_a_digit = self._pieces and self._pieces[-1][-1].isdigit()
        is_raised = follows_a_digit and any(each.tag == "sup" for each in self._open[-2:])
        return "^" if is_raised and not words[0].isalpha() else ""

    def _separate(self, gap: str) -> None:
        self._gap = max(self._gap, gap, key=_GAPS.index)

    def _end_section(self) -> None:
        self._sections.append((self._heading, "".join(self._pieces)))
        self._pieces = []
