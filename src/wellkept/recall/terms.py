"""Turns text into terms: 32-bit hashes of word stems, and of characters where a script has no spaces."""

import re
import unicodedata
from zlib import crc32

from Stemmer import Stemmer

from wellkept.recall.english import BASE_FORMS, STOP_WORDS

# In Han and Hangul one character can be a word. In kana, Thai, Lao, Burmese and Khmer it is only a sound.
_MEANINGFUL = "\u3005\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
_UNSPACED = _MEANINGFUL + "\u0e00-\u0eff\u1000-\u109f\u1780-\u17d3\u3041-\u30fa\u30fc"
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # Their vowel signs are not letters to `\w`.
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001f3fa\U0001f400-\U0001faff"

_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_MEANINGFUL_CHARACTER = re.compile(f"[{_MEANINGFUL}]")
_WORD = re.compile(rf"(?:[^\W_]|[{_INDIC}])+|[{_EMOJI}]")
_ASCII_WORD = re.compile("[a-z0-9]+")
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f]")
_ACCENTED_WORD = re.compile(r"\b[A-Za-z]*+[\u00c0-\u024f]\w*")
# In capitals, or with a capital that no sentence's start explains.
_NAME_LIKE = re.compile(r"[A-Z](?:(?<!\w.)[A-Z]+\b|(?<=[a-z,] .)[a-z]+\b|(?<=^.)[a-z]+(?=(?:['’]s)?$))")
_HUMP = re.compile("[A-Z](?:(?<=[a-z].)|(?<=[A-Z]{2}.)(?=[a-z]{2}))")
_LETTERS = re.compile("[A-Za-z]+")
_CONTRACTION = re.compile(r"\b[a-z]{2,6}n['’]t\b|(?<=\w)['’](?:s|m|d|re|ve|ll)\b")


def terms(text: str) -> list[int]:
    """The terms of a passage or a query, with repeats. Case, accents and English endings make no difference."""
    stop_words = _stop_words(text)
    text += _parts_of_identifiers(text)
    if text.isascii():
        tokens = _stems(_ASCII_WORD, text.lower(), stop_words)
    else:
        folded = _folded(text)
        tokens = _stems(_WORD, _UNSPACED_RUN.sub(" ", folded), stop_words)
        tokens += [gram for run in _UNSPACED_RUN.findall(folded) for gram in _grams(run)]
    return [crc32(token.encode()) for token in tokens]


def _parts_of_identifiers(text: str) -> str:
    """`getUserID` and `HTTPServer` also count as the words that they are made of."""
    if not _HUMP.search(text):
        return ""
    return "".join(" " + _HUMP.sub(r" \g<0>", word) for word in _LETTERS.findall(text) if _HUMP.search(word))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold()))


def _stop_words(text: str) -> frozenset[str]:
    """`US`, `IT` and a person called Will are none. Nor is French `thé`, though it loses its accent."""
    names = STOP_WORDS.intersection(map(str.lower, _NAME_LIKE.findall(text)))
    if not text.isascii():
        names |= STOP_WORDS.intersection(
            map(_folded, _ACCENTED_WORD.findall(unicodedata.normalize("NFC", text)))
        )
    return STOP_WORDS - names if names else STOP_WORDS


def _stems(word: re.Pattern[str], text: str, stop_words: frozenset[str]) -> list[str]:
    words = word.findall(_CONTRACTION.sub("", text))
    # A stemmer is cheap to make and not safe to share. Without its cache, it keeps none of the text.
    stemmer = Stemmer("english", 0)
    stems: list[str] = stemmer.stemWords([BASE_FORMS.get(w, w) for w in words if w not in stop_words])
    return stems


def _grams(run: str) -> list[str]:
    pairs = [run[start : start + 2] for start in range(len(run) - 1)]
    return pairs + _MEANINGFUL_CHARACTER.findall(run) or [run]
