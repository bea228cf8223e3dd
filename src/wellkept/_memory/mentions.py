"""Finds whether a text or an entry mentions a subject: as whole words, in any case, spacing or English inflection."""

import json
import re
import unicodedata
from collections.abc import Iterator
from urllib.parse import unquote

from Stemmer import Stemmer

from wellkept._base.errors import InvalidInput
from wellkept._base.patterns import lazy_regex
from wellkept._engine.entry import StoredEntry
from wellkept._search.terms import STOP_WORDS

# Letters of the scripts that put spaces between words. In the others a word may begin anywhere.
_SPACED = "0-9a-z\u00df-\u052f"
_WORD_EDGE = rf"(?:(?<![{_SPACED}])|(?![{_SPACED}]))"
_ACCENTS = lazy_regex("[\u0300-\u036f]")
_JSON_ESCAPE = lazy_regex(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
_CAMEL_HUMP = lazy_regex(r"(?<=[a-z])(?=[A-Z])")
_MSGPACK_TEXT_HEADER = lazy_regex(rb"\xd9.|\xda..|\xdb....", re.DOTALL)
_PROTOCOL_FIELDS = frozenset(
    {"role", "type", "id", "call_id", "tool_call_id", "tool_use_id", "status", "media_type", "detail"}
    | {"data", "file_data", "signature", "encrypted_content", "encrypted_index"}
    | {"thoughtSignature", "thought_signature", "mimeType", "mime_type", "mediaType", "toolCallId"}
)
_IRREGULAR_PLURALS = {
    "child": "children",
    "foot": "feet",
    "goose": "geese",
    "man": "men",
    "mouse": "mice",
    "person": "people",
    "tooth": "teeth",
    "woman": "women",
}
_NOT_PLURALS = frozenset({"news"})
_SHORTEST_INFLECTED = 3


class Subject:
    """The word or phrase that `Space.mentions` looks for."""

    def __init__(self, subject: str) -> None:
        words = [each for each in subject.split() if _folded(each).strip()]
        if not words:
            raise InvalidInput("The subject holds only accents. Give it at least one letter or sign.")
        choices = ("|".join(map(re.escape, sorted(_inflections(word)))) for word in words)
        self._pattern = re.compile(
            _WORD_EDGE + r"[\s_+-]+".join(f"(?:{each})" for each in choices) + _WORD_EDGE
        )

    def in_text(self, text: str) -> bool:
        """Whether the text mentions it. JSON and URL escapes are decoded, and camelCase names are split."""
        unescaped = _JSON_ESCAPE.sub(lambda escape: chr(int(escape[1] or "20", 16)), text)
        spellings = {text, unescaped, _CAMEL_HUMP.sub(" ", unquote(unescaped))}
        return any(self._pattern.search(_folded(each)) for each in spellings)

    def in_entry(self, entry: StoredEntry) -> bool:
        """Whether any part of the entry mentions it, including its metadata and a message's citations and thinking."""
        texts = [entry.text, entry.path or "", entry.key or ""]
        if entry.metadata:
            texts.append(json.dumps(entry.metadata, ensure_ascii=False))
        if entry.type == "message":
            texts += _content(entry.body)
        return any(map(self.in_text, filter(None, set(texts))))

    def in_bytes(self, data: bytes) -> bool:
        """Whether serialised state mentions it.

        MessagePack's length bytes can look like letters, so it also tries without.
        """
        readings = (data, _MSGPACK_TEXT_HEADER.sub(b"\0", data))
        return any(self.in_text(each.decode(errors="replace")) for each in readings)


def _content(value: object) -> Iterator[str]:
    """Every string in a message's JSON, except protocol fields and encoded bytes."""
    if isinstance(value, dict):
        for name, part in value.items():
            if not (name in _PROTOCOL_FIELDS and isinstance(part, str)):
                yield from _content(part)
    elif isinstance(value, list):
        for part in value:
            yield from _content(part)
    elif isinstance(value, str) and not value.startswith("data:"):
        yield value


def _inflections(word: str) -> set[str]:
    """The word's plural, singular and verb forms. Comparing stems would wrongly match "universe" to "university"."""
    is_name, word = word[0].isupper(), _folded(word)
    if not (word.isascii() and word.isalpha()):
        return {word}
    # A name is not reduced to a base form: "Miles" is not a plural, and "Manning" is not a verb.
    if is_name:
        return {word, *(_plurals(word) - STOP_WORDS)}
    cut = {word[:-length] + ending for length in range(1, 5) for ending in ("", "e", "y", "f", "fe")}
    bases = {word, *(base for base in cut | _IRREGULAR_PLURALS.keys() if word in _forms(base))}
    return {word, *(set().union(*map(_forms, bases - STOP_WORDS)) - STOP_WORDS)}


def _plurals(base: str) -> set[str]:
    if len(base) < _SHORTEST_INFLECTED:
        return set()
    plurals = {base + "s", re.sub("(?<![aeiou])y$", "ies", base), re.sub("fe?$", "ves", base)}
    if base.endswith(("s", "x", "z", "ch", "sh", "o")):
        plurals.add(base + "es")
    return {*plurals, _IRREGULAR_PLURALS.get(base, base)} - _NOT_PLURALS


def _forms(base: str) -> set[str]:
    if len(base) < _SHORTEST_INFLECTED:
        return set()
    roots = {base, base.removesuffix("e"), base + base[-1], re.sub("y$", "i", base)}
    # The stemmer tells "hoped" from "hopped", and "cared" from a form of "car".
    stem = Stemmer("english", 0).stemWord
    verbs = {root + ending for root in roots for ending in ("ed", "ing") if stem(root + ending) == stem(base)}
    return {base, *_plurals(base), *verbs}


def _folded(text: str) -> str:
    return (
        text.lower() if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    )
