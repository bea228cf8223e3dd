"""The numbers of numbered lists. Word and HTML files do not hold them as text: the viewer counts the items."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from wellkept._base.patterns import lazy_regex

_ROMAN = "m:1000 cm:900 d:500 cd:400 c:100 xc:90 l:50 xl:40 x:10 ix:9 v:5 iv:4 i:1"
_LARGEST_ROMAN, _LETTERS = 3999, "abcdefghijklmnopqrstuvwxyz"
_INTEGER = lazy_regex(r"\s*([-+]?\d{1,9})\s*")
_NO_MARKERS = lazy_regex(r"(?i)list-style(?:-type)?\s*:\s*none")

_WORD_STYLES = {
    "lowerLetter": "a",
    "upperLetter": "A",
    "lowerRoman": "i",
    "upperRoman": "I",
    "decimalZero": "01",
}
_WORD_LEVELS, _MAX_PATTERN_CHARS, _MAX_STYLE_DEPTH = 9, 60, 20
_PLACEHOLDER = lazy_regex("%([1-9])")
"""In a level's pattern, such as `%1.%2`, the number that a level has reached."""


def _numeral(number: int, style: str) -> str:
    """A number in a style, which is named by how it writes 1. Past the end of a style, it is in digits."""
    if style in ("a", "A") and 1 <= number <= len(_LETTERS):
        text = _LETTERS[number - 1]
    elif style in ("i", "I") and 1 <= number <= _LARGEST_ROMAN:
        text = ""
        for letters, value in (each.split(":") for each in _ROMAN.split()):
            times, number = divmod(number, int(value))
            text += letters * times
    else:
        text = str(number).zfill(2 if style == "01" else 1)
    return text.upper() if style.isupper() else text


def _integer(text: str | None, default: int) -> int:
    return int(found[1]) if (found := _INTEGER.fullmatch(text or "")) else default


class HTMLList:
    """Counts the items of one `ol` element, given its attributes."""

    def __init__(self, attributes: Mapping[str, str]) -> None:
        self._style = attributes.get("type", "1")
        self._step = -1 if "reversed" in attributes else 1
        self._next = _integer(attributes.get("start"), 1)
        # A reversed list with no start begins at its length, which is not known yet.
        is_known = self._step == 1 or "start" in attributes
        self._is_shown = is_known and not _NO_MARKERS.search(attributes.get("style", ""))

    def marker(self, item: Mapping[str, str]) -> str:
        """What stands before the next item, such as `4. `, given that item's attributes."""
        number = _integer(item.get("value"), self._next)
        self._next = number + self._step
        return f"{_numeral(number, item.get('type', self._style))}. " if self._is_shown else ""


def with_word_numbers(document: bytes, numbering: bytes, styles: bytes | None) -> bytes:
    """A Word file's main XML, with each numbered paragraph's number written at its start."""
    from lxml import etree  # type: ignore[import-untyped]

    parser = etree.XMLParser(resolve_entities=False, huge_tree=True)
    root, *definitions = (
        etree.fromstring(each, parser) for each in (document, numbering, styles or b"<none/>")
    )
    w = f"{{{etree.QName(root).namespace}}}"
    lists = _WordLists(w, *definitions)
    for paragraph in list(root.iter(f"{w}p")):
        # A text box is stored twice, and only its fallback is read.
        if paragraph.find(f"{w}pPr/{w}rPr/{w}del") is not None or any(
            map(len, paragraph.iterancestors("{*}Choice"))
        ):
            continue
        if (label := lists.label(paragraph)) and paragraph.find(f".//{w}t") is not None:
            run = etree.Element(f"{w}r")
            etree.SubElement(run, f"{w}t").text = f"{label} "
            paragraph.insert(1, run)  # After the paragraph's properties.
    return bytes(etree.tostring(root))


class _WordLists:
    """Counts numbered paragraphs as Word does.

    A paragraph or its style names a `num`, which names an `abstractNum` and may override its levels. All the `num`s of
    one `abstractNum` share its counters, so a list goes on after other paragraphs unless a `num` restarts it.
    """

    def __init__(self, namespace: str, numbering: Any, styles: Any) -> None:
        self._w = namespace
        self._nums = self._by(numbering, "num", "numId")
        self._abstracts = self._by(numbering, "abstractNum", "abstractNumId")
        self._styles = self._by(styles, "style", "styleId")
        self._counters: dict[str | None, dict[int, int]] = defaultdict(dict)
        self._lists: dict[str | None, tuple[dict[int, int], dict[int, Any], dict[int, int]]] = {}

    def label(self, paragraph: Any) -> str:
        """Counts the paragraph, and returns its number as shown, such as `4.2`. It is empty if there is none."""
        holders = [paragraph, *self._style_and_bases(self._value(paragraph, "pPr/pStyle"))]
        num, depth = (
            next(filter(None, (self._value(each, f"pPr/numPr/{name}") for each in holders)), None)
            for name in ("numId", "ilvl")
        )
        if num not in self._nums:
            return ""
        if num not in self._lists:
            self._lists[num] = self._list(self._nums[num])
        counters, levels, restarts = self._lists[num]
        if (at := _integer(depth, 0)) not in levels:
            return ""
        for outer in range(at):  # An item that skips a level counts as the first of that level.
            counters.setdefault(outer, self._start(levels.get(outer)))
        counters[at] = restarts.pop(at, counters[at] + 1 if at in counters else self._start(levels[at]))
        for inner in range(at + 1, _WORD_LEVELS):
            if at < _integer(self._value(levels.get(inner), "lvlRestart"), inner):
                counters.pop(inner, None)
        if self._value(levels[at], "numFmt") == "bullet":
            return ""
        all_digits = levels[at].find(f"{self._w}isLgl") is not None

        def numeral(placeholder: Any) -> str:
            level = int(placeholder[1]) - 1
            style = self._value(levels.get(level), "numFmt")
            written = _numeral(
                counters.get(level, 1), "1" if all_digits else _WORD_STYLES.get(str(style), "1")
            )
            return "" if style == "none" else written

        pattern = (self._value(levels[at], "lvlText") or "")[:_MAX_PATTERN_CHARS]
        return _PLACEHOLDER.sub(numeral, pattern).strip()

    def _list(self, num: Any) -> tuple[dict[int, int], dict[int, Any], dict[int, int]]:
        """By level: a `num`'s counters, its definitions, and the numbers at which it restarts them."""
        id = self._value(num, "abstractNumId")
        if style := self._value(self._abstracts.get(id), "numStyleLink"):
            id = self._value(
                self._nums.get(self._value(self._styles.get(style), "pPr/numPr/numId")), "abstractNumId"
            )
        levels = {
            _integer(at, 0): each for at, each in self._by(self._abstracts.get(id), "lvl", "ilvl").items()
        }
        restarts = {}
        for at, override in self._by(num, "lvlOverride", "ilvl").items():
            levels |= {_integer(at, 0): each for each in override.iterfind(f"{self._w}lvl")}
            if start := self._value(override, "startOverride"):
                restarts[_integer(at, 0)] = _integer(start, 1)
        return self._counters[id], {at: levels[at] for at in range(_WORD_LEVELS) if at in levels}, restarts

    def _start(self, level: Any) -> int:
        return _integer(self._value(level, "start"), 0)

    def _style_and_bases(self, id: str | None) -> Iterator[Any]:
        for _ in range(_MAX_STYLE_DEPTH):
            if id is None or id not in self._styles:
                return
            yield self._styles[id]
            id = self._value(self._styles[id], "basedOn")

    def _by(self, parent: Any, tag: str, attribute: str) -> dict[str | None, Any]:
        children = () if parent is None else parent.iterfind(self._w + tag)
        return {each.get(self._w + attribute): each for each in children}

    def _value(self, element: Any, path: str) -> str | None:
        found = None if element is None else element.find("/".join(self._w + tag for tag in path.split("/")))
        return None if found is None else str(found.get(f"{self._w}val", ""))
