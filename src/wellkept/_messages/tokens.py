"""Counting the tokens of text and of messages, and clipping text to a number of them.

A tokenizer first cuts text into pieces (words, numbers, runs of punctuation). The estimate cuts it as o200k_base does,
and a Bloom filter says which pieces are one token. Any other piece is at least two. How many more is predicted from a
fitted weight for each pair and triple of characters, with a safety margin.

Beyond ASCII, a table gives what each character costs alone, and which pairs of characters are one token.
"""

import json
import math
import re
import sys
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from itertools import combinations, repeat
from operator import add
from pathlib import Path
from string import ascii_lowercase, digits, punctuation
from zlib import crc32

from wellkept._base.immutable import immutable
from wellkept._base.patterns import lazy_regex
from wellkept._messages.media import IMAGE, media_tokens
from wellkept._messages.message import Media, Message, Opaque, Part, Text, Thinking, ToolCall, ToolResultPart
from wellkept._messages.steps import Step

Count = Callable[[str], int]

CLIP_MARK = "\n[… clipped]"
FRAMING = 4
"""The tokens for the role and the delimiters around a message, a call or a result."""

_SEALED_CHARS_PER_TOKEN = 4

_MARK = r"[\0-\x08\x0e-\x1f!-/:-@\[-`{-\x7f]"
PIECE = lazy_regex(
    r"[\0-\t\v\f\x0e-/:-@\[-`{-\x7f]?(?:[A-Z]*+[a-z]++|[A-Z]++)(?:'(?i:[stmd]|re|ve|ll))?"
    rf"|[0-9]{{1,3}}| ?{_MARK}++[\r\n/]*+|\s*[\r\n]|\s+(?!\S)|\s",
    re.ASCII,
)
"""The pieces into which o200k_base splits ASCII: a word, up to three digits, a run of marks, or white space."""

EDGE = 128
"""The byte that stands for the start or the end of a piece."""
_KINDS = (*(each + each.upper() for each in ascii_lowercase), " ", "\r\n", digits, punctuation, chr(EDGE))
KIND_COUNT = len(_KINDS) + 1
KIND = bytes(next((at for at, kind in enumerate(_KINDS, 1) if chr(byte) in kind), 0) for byte in range(256))
"""Translates a byte to its kind of character. Each letter is a kind, and all digits are one."""
WEIGHT_ZERO, WEIGHTS_PER_TOKEN = ord("#"), 50
"""The table holds a weight as one character, whose code is `WEIGHT_ZERO + tokens * WEIGHTS_PER_TOKEN`."""

FILTER_BYTES = 2**18
FILTER_MASKS = [sum(1 << bit for bit in bits) for bits in combinations(range(8), 3)]
"""A piece's checksum chooses a byte of the filter, and three bits of it. About 1% of other pieces pass too."""

# Errors cancel in a long text, so part of the margin grows only as a square root. The margin on the pieces, whose
# number is exact, is for other tokenizers.
_PIECE_MARGIN, _SPLIT_MARGIN, _DEVIATIONS = 1.06, 1.6, 1.0

# No word is this long. Such a run, as in DNA or a held key, is charged by the letter.
_LONGEST_WORD = 20
_LONG_RUN = lazy_regex(f"[a-z]{{{_LONGEST_WORD + 1},}}|[A-Z]{{{_LONGEST_WORD + 1},}}")
_TOKENS_PER_SMALL_LETTER, _TOKENS_PER_CAPITAL = 0.7, 1.0
_REPEATS = lazy_regex(r" {1,64}|\r|(.)\1{0,15}", re.DOTALL)
"""In a long piece of marks or white space, each of these may be a token."""

TABLE_FILE = Path(__file__).with_name("tokens.json")
FILTER_FILE = Path(__file__).with_name("token_filter.bin")
SPLITS_FILE = Path(__file__).with_name("token_splits.json")
_CHARACTER_MARGIN = 1.04
_SAVED_BY_A_PAIR = {"rare": 0.45, "frequent": 0.68}
"""Less than the whole token, since pairs overlap. A frequent pair is often part of a longer token too."""
_SPLIT_BY_AN_ACCENT = 0.5
"""A combining accent also breaks the word that it is in."""
_SURROGATE_TOKENS = 3
_ASCII = lazy_regex("[\0-\x7f]+")
_INNER_ASCII = lazy_regex("[\0-\x7f]+(?=[\0-\x7f])")

_MAX_ESTIMATES = 16_384
_estimates: dict[tuple[int, int], int] = {}
"""Recent results, by the text's hash and length. It holds no text, so forgetting need not clear it."""


def estimate_tokens(text: str) -> int:
    """An estimate of the text's tokens that errs high, and needs no tokenizer."""
    name = (hash(text), len(text))
    if (tokens := _estimates.get(name)) is None:
        if len(_estimates) >= _MAX_ESTIMATES:
            _estimates.clear()
        tokens = _estimates[name] = _estimate(text)
    return tokens


def _estimate(text: str) -> int:
    if not text:
        return 0
    pieces = PIECE.findall(text)
    tokens = _with_splits(pieces)
    if max(map(len, pieces), default=0) > _LONGEST_WORD:
        for piece, times in Counter(each for each in pieces if len(each) > _LONGEST_WORD).items():
            tokens += times * max(0, _long_piece(piece) - _with_splits([piece]))
    return math.ceil(tokens if text.isascii() else tokens + _beyond_ascii(text))


def _long_piece(piece: str) -> float:
    if not piece[-1].isalpha():
        return len(_REPEATS.findall(piece))
    runs = _LONG_RUN.findall(piece)
    return sum(
        len(run) * (_TOKENS_PER_CAPITAL if run.isupper() else _TOKENS_PER_SMALL_LETTER) for run in runs
    )


def _with_splits(pieces: list[str]) -> float:
    """The tokens for these pieces: one each, the splits that are expected within them, and the margin."""
    known, weights = _filter(), _split_weights()
    split = [
        piece
        for piece in pieces
        if ~known[(checksum := crc32(piece.encode())) % FILTER_BYTES]
        & FILTER_MASKS[checksum // FILTER_BYTES % len(FILTER_MASKS)]
    ]
    weight = sum(sum(map(weights[name].__getitem__, ids)) for name, ids in ngrams(split).items())
    splits = len(split) + weight / WEIGHTS_PER_TOKEN
    return _PIECE_MARGIN * len(pieces) + _SPLIT_MARGIN * splits + _DEVIATIONS * math.sqrt(splits)


def ngrams(pieces: list[str]) -> dict[str, Iterable[int]]:
    """The number of each pair of characters in the pieces, and of each triple of kinds of character."""
    chars = chr(EDGE).join(["", *pieces, ""])
    kinds = chars.encode("latin-1").translate(KIND).decode()
    return {"pairs": _numbered(chars, 2, EDGE + 1), "triples": _numbered(kinds, 3, KIND_COUNT)}


def _numbered(symbols: str, length: int, base: int) -> Iterable[int]:
    """Reads each run of `length` symbols as a number in `base`. The numbers must fit in 16 bits.

    One long integer holds all of them, 16 bits each, which is several times as quick as a loop.
    """
    wide = symbols.encode("utf-16")[2:]  # In the machine's byte order, without the mark that says which.
    size = max(0, len(wide) - 2 * (length - 1))
    numbers = 0
    for start in range(0, 2 * length, 2):
        numbers = numbers * base + int.from_bytes(wide[start : start + size], sys.byteorder)
    return memoryview(numbers.to_bytes(size, sys.byteorder)).cast("H")


@cache
def _filter() -> bytes:
    """The Bloom filter of the pieces that are one token. `python -m benchmarks.token_splits` writes the file."""
    return FILTER_FILE.read_bytes()


@cache
def _split_weights() -> dict[str, list[int]]:
    """How much each pair and triple adds to a piece that is split. The same command writes this file."""
    stored = json.loads(SPLITS_FILE.read_bytes())
    return {name: [code - WEIGHT_ZERO for code in codes.encode()] for name, codes in stored.items()}


def _beyond_ascii(text: str) -> float:
    table = _table()
    characters = Counter(_ASCII.sub("", text))
    alone = sum(times * table.cost(char) for char, times in characters.items())
    # In text that is mostly ASCII, only the pairs around the other characters are looked up.
    near = _INNER_ASCII.sub("a", text)
    return _CHARACTER_MARGIN * alone + sum(map(table.pairs.get, map(add, near, near[1:]), repeat(0.0)))


@immutable
class _CharacterTable:
    """What characters beyond ASCII cost in o200k_base.

    `python -m benchmarks.tokens --write-table` writes its file.
    """

    whole: frozenset[str]
    """The characters that are one token."""
    starts: list[int]
    costs: list[int]
    """The tokens for any other character, from each code point in `starts` up to the next."""
    pairs: dict[str, float]
    """What two characters cost together beyond their sum: less if they are one token, more if a space splits one."""

    def cost(self, char: str) -> float:
        if "\ud800" <= char <= "\udfff":
            return _SURROGATE_TOKENS
        alone = 1 if char in self.whole else self.costs[bisect(self.starts, ord(char)) - 1]
        return alone + _SPLIT_BY_AN_ACCENT * ("\u0300" <= char <= "\u036f")


@cache
def _table() -> _CharacterTable:
    stored = json.loads(TABLE_FILE.read_bytes())
    pairs = {
        first + second: -saved
        for kind, saved in _SAVED_BY_A_PAIR.items()
        for first, seconds in stored["followers"][kind].items()
        for second in seconds
    }
    pairs |= {" " + char: 1.0 for char in stored["split_by_a_space"]}
    return _CharacterTable(frozenset(stored["whole"]), stored["starts"], stored["costs"], pairs)


def clip(text: str, tokens: int, count: Count) -> str:
    """The text if it fits in `tokens`, and otherwise its start and `CLIP_MARK`.

    It is empty if not even the mark fits.
    """
    # Find an upper bound by doubling, so that the time depends on `tokens` and not on the length of the text.
    too_long = 4 * max(tokens, 1)
    while too_long < len(text) and count(text[:too_long]) <= tokens:
        too_long *= 2
    if too_long >= len(text) and count(text) <= tokens:
        return text
    if count(CLIP_MARK) > tokens:
        return ""
    fits, too_long = 0, min(too_long, len(text))
    while too_long - fits > 1 + fits // 100:
        middle = (fits + too_long) // 2
        if count(text[:middle] + CLIP_MARK) <= tokens:
            fits = middle
        else:
            too_long = middle
    return text[:fits] + CLIP_MARK


def cost(steps: Iterable[Step], count: Count) -> int:
    """The tokens that these steps take in a prompt."""
    return sum([message_cost(message, count) for step in steps for message in step.messages])


def message_cost(message: Message, count: Count) -> int:
    if not message.parts:
        return 0
    name = count(message.name) + 2 if message.name else 0
    if message.is_plain:
        return FRAMING + name + part_cost(message.parts[0], count)
    # A result is framed on its own, and shares a message only in Anthropic's format.
    framing = 0 if all(isinstance(part, ToolResultPart | ToolCall) for part in message.parts) else FRAMING
    return framing + name + sum(part_cost(part, count) for part in message.parts)


def part_cost(part: Part, count: Count) -> int:
    match part:
        case Text():
            return count(part.text) + 1
        case ToolCall():
            signature = len(part.signature) // _SEALED_CHARS_PER_TOKEN
            return FRAMING + count(part.id) + count(part.name) + arguments_cost(part, count) + signature
        case ToolResultPart():
            return FRAMING + count(part.call_id) + sum(part_cost(each, count) for each in part.parts)
        case Thinking():
            return FRAMING + count(part.text) + len(part.sealed) // _SEALED_CHARS_PER_TOKEN
        case Media() if part.text:
            return FRAMING + count(part.name) + count(part.text)
        case Media():
            return part.tokens or media_tokens(part)
        case Opaque() if part.type == "image_generation_call":
            return IMAGE + count(part.text)
        case Opaque():
            return FRAMING + count(json.dumps(part.raw, ensure_ascii=False))


def arguments_cost(call: ToolCall, count: Count) -> int:
    """The tokens for a call's arguments, as written or as spaced JSON, whichever is more.

    Anthropic's format takes the arguments as an object, so the provider decides how they are spaced.
    """
    try:
        spaced = json.dumps(json.loads(call.arguments), ensure_ascii=False)
    except (ValueError, RecursionError):
        return count(call.arguments)
    return max(map(count, {call.arguments, spaced}))
