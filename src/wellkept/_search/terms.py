"""The tokeniser: turns text into terms, which are 32-bit hashes of word stems, identifiers and names.

Queries and entries are tokenised in the same way, and different spellings of one thing share a term. An
identifier such as `1.2.3` has the same words as `3.2.1`, so it also gets terms for the whole and for each pair
of adjacent parts.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from zlib import crc32

from Stemmer import Stemmer

from wellkept._base.patterns import lazy_regex
from wellkept._search.languages import CHINESE_STOP_WORDS, ENGLISH_STOP_WORDS, language_of, without_accents


def _words(text: str) -> list[str]:
    return text.split()


def terms(text: str) -> list[int]:
    """The terms of a passage or a query, with repeats. Case, accents and endings make no difference.

    A word always has its English stem, so it matches itself even where the language is mistaken, as it can be in a
    short text. In another language it has more terms.
    """
    text = respelled(text) if text.isascii() else unicodedata.normalize("NFC", respelled(text))
    language = language_of(text)
    ignored = stop_words(text, language.stop_words if language else STOP_WORDS)
    if text.isascii():
        words, grams = _ASCII_WORD.findall(_CONTRACTION.sub("", text.lower())), []
    else:
        # French `thé` is no stop word, though it loses its accent.
        accented = (word for word in _ACCENTED_WORD.findall(text) if word.lower() not in ignored)
        if spelt_alike := ignored.intersection(_unaccented(word).casefold() for word in accented):
            ignored -= spelt_alike
        text = _unaccented(text)
        runs = _UNSPACED_RUN.findall(CHINESE_STOP_WORDS.sub(" ", text))
        grams = [gram for run in runs for gram in _grams(run)]
        text = _UNSPACED_RUN.sub(" ", text)
        words = _WORD.findall(_CONTRACTION.sub("", text.casefold()))
    further, exact = identifier_terms(text)
    kept = [word for word in (*words, *further) if word not in ignored]
    stems = _stems(kept)
    if language:
        variants = zip(stems, language.variants(kept), strict=True)
        stems = [each for stem, others in variants for each in dict.fromkeys([stem, *others])]
    return [crc32(token.encode()) for token in (*stems, *grams, *exact)]


def _stems(words: list[str]) -> list[str]:
    # A stemmer is cheap to make and not safe to share. Without its cache, it keeps none of the text.
    stems: list[str] = Stemmer("english", 0).stemWords([BASE_FORMS.get(word, word) for word in words])
    return stems


def joined_terms(query: str) -> tuple[list[list[int]], list[int]]:
    """The terms of each word that joins letters and a number, as `user123` does, and the query's other terms.

    Both are empty if there is no such word.
    """
    groups: list[list[int]] = []

    def take_out(run: re.Match[str]) -> str:
        others = []
        for piece in _HUMP.split(run[0]):
            if len(parts := _parts(piece)) > 1:
                groups.append([crc32(stem.encode()) for stem in _stems([part.casefold() for part in parts])])
            else:
                others.append(piece)
        return " ".join(others)

    if not any(map(str.isdigit, query)):
        return [], []
    rest = _RUN.sub(take_out, _UNSPACED_RUN.sub(" ", _unaccented(respelled(query))))
    return groups, terms(rest) if groups else []


def stop_words(text: str, listed: frozenset[str] = ENGLISH_STOP_WORDS) -> frozenset[str]:
    """The stop words for this text, among those `listed`.

    Any that it uses as a name, acronym or noun ("May", "US", "a can") are kept out.
    """
    names = set(map(str.lower, _CAPITALS.findall(text)))
    if text.isupper() and len(text.split()) >= _SHOUTED_WORDS:
        names &= _KNOWN_ACRONYMS
    else:
        names.update(map(str.lower, _CAPITALISED.findall(text)))
    lowered = text.lower()
    cased = text if len(text) == len(lowered) else lowered
    names.update(word[0] for word in _AMBIGUOUS.finditer(lowered) if _is_noun(word, cased))
    return listed - names if names else listed


def content_words(text: str) -> str:
    """The text without its English stop words, and without the punctuation between words. Negations stay."""
    ignored = stop_words(text) - {"no", "nor", "not"}
    words = (word.strip(_SENTENCE_MARKS) for word in text.replace("’", "'").split())
    return " ".join(word for word in words if word and not _is_among(word.lower(), ignored))


def _is_among(word: str, ignored: frozenset[str]) -> bool:
    return word.partition("'")[0] in ignored and not word.endswith("n't")


def ordinary_words(text: str) -> list[str]:
    """The lower-case words of a text, except those in a position where a person's name is likely."""
    return [
        word[0] for word in _CASED_WORD.finditer(text) if word[0].islower() and not _is_in_name_position(word)
    ]


STOP_WORDS = ENGLISH_STOP_WORDS
"""The stop words of any text that is not known to be in another language."""

# Irregular forms that a stemmer cannot reduce, as `base:form,form`. Forms with a second common meaning (left, rose,
# bit, lit) are not listed.
_IRREGULAR = """
    become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught
    child:children choose:chose,chosen come:came dig:dug draw:drew,drawn dream:dreamt drink:drank,drunk
    drive:drove,driven eat:ate,eaten fall:fell,fallen feed:fed feel:felt fight:fought find:found fly:flew,flown
    foot:feet forget:forgot,forgotten freeze:froze,frozen get:got,gotten give:gave,given go:went,gone,goes
    grow:grew,grown hang:hung hear:heard hide:hid,hidden hold:held keep:kept knife:knives know:knew,known
    lead:led learn:learnt lend:lent lose:lost make:made man:men mean:meant meet:met mouse:mice pay:paid
    ride:rode,ridden run:ran say:said see:saw,seen seek:sought sell:sold send:sent shelf:shelves shoot:shot
    show:shown sing:sang,sung sit:sat sleep:slept speak:spoke,spoken spend:spent stand:stood steal:stole,stolen
    swim:swam,swum take:took,taken teach:taught tell:told think:thought throw:threw,thrown tooth:teeth
    understand:understood wake:woke,woken wear:wore,worn wife:wives win:won woman:women write:wrote,written
"""
BASE_FORMS = {
    form: base
    for base, forms in (group.split(":") for group in _words(_IRREGULAR))
    for form in forms.split(",")
}

WORDS_THAT_ARE_NAMES = _words("""
    amber art baker bell bill bob brook brown chase cliff cook crystal daisy dawn dean drew earl faith frank gene
    ginger grace grant green guy hazel heather holly hope hunter iris ivy jack jade jay joy king lily mark mason max
    miles nick olive page pat pearl penny pepper ray reed rich river rob robin rose ruby sage sky sue summer violet
    ward white wood young
""")
"""Common names of people that are also everyday words. Only queries are read with this list."""

MONTHS = _words("january february march april may june july august september october november december")
WEEKDAYS = _words("monday tuesday wednesday thursday friday saturday sunday")
NUMBERS = _words("one two three four five six seven eight nine ten eleven twelve")


_SENTENCE_MARKS = ".,;:!?\"'“”‘()[]*_`-–—…|"
_LONGEST_TOKEN = 200
_LONG_NUMBER_DIGITS = range(7, 21)
_ENDINGS = (4, 7, 8, 9)
"""A long number's last 4, 7, 8 and 9 digits are terms too.

People quote the last four, and the rest are local phone numbers.
"""
_SHORT_HASH = 7

_GROUPED_NUMBER = lazy_regex(
    r"\d(?<![\d.,]\d)\d{0,2}(?:(?:,\d\d){1,3},\d{3}|(?:[,_'’\u00a0\u2009\u202f]\d{3}){1,6})(?!\d|,\d)"
)
_SUFFIX = lazy_regex(r"(?:#(?<=\b[a-z]#)|\+(?<=[a-z]\+)\+)(?![a-z+#])", re.IGNORECASE)
_INITIALS = lazy_regex(r"[A-Z](?<![\w.].)(?:\.[A-Z]\b)+")
_VERSION_MARK = lazy_regex(r"[vV](?<![\w-].)(?=\d+\.\d)")

# Finds the tokens that are not plain words, so that only those get the slower identifier analysis.
_UNUSUAL = lazy_regex(r"(?<!\S)[(\"']?+[A-Z]?+[a-z]*+(?!(?:['’][a-z]++)?+[.,;:!?)\"']*+(?!\S))\S++")
_COMPOUND = lazy_regex(r"[^\W_]++(?:[-._/\\:@+]{1,3}+[^\W_]++)*+")
_RUN = lazy_regex(r"[^\W_]+")
_SEPARATOR = lazy_regex(r"([\W_]+)")
_HUMP = lazy_regex(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})|(?<=[a-z]\d)(?=[A-Z][a-z])")
_NAME_AND_NUMBER = lazy_regex(r"([^\W\d]{2,})(\d+)|(\d+)([^\W\d]{2,})")
_ORDINAL_ENDINGS = {"st", "nd", "rd", "th"}
_HASH = lazy_regex(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{8,}")
_THOUSANDS = lazy_regex(r"(\d{1,3})k")
_EXTENSION = lazy_regex(r"\.(?<!\.\.)([a-z]{2,}+)(?![\w-]|\.\w)")
_SIGNED = lazy_regex(
    r"(?<![^\s(\"'`=])--?\w+"  # -5, --force
    r"|[$€£¥₹]\d+|(?<!\d)\d++[%€]"
    r"|\b(?:ab|[a-fo])[-+](?![\w+-])"  # Grades and blood groups
)
_DIGIT_GROUPS = lazy_regex(
    r"\d(?<![\w.]\d)\d*+(?:[ ().-]{1,2}\d(?=[ ).-]))?(?:[ ().-]{1,2}\d{2,}+(?![\w:]))*+(?!\w|\.\d)"
)
_DATE_OR_DECIMAL = lazy_regex(r"\d{4}[-.]\d\d[-.]\d\d|\d\d[-.]\d\d[-.]\d{4}|\d+\.\d+")
_NOT_DIGIT = lazy_regex(r"\D")


def respelled(text: str) -> str:
    """Rewrites what splitting would damage: `1,000` as `1000`, `C#` as `Csharp`, `U.S.` as `US`, `v1.2` as `1.2`."""
    text = _GROUPED_NUMBER.sub(lambda number: _NOT_DIGIT.sub("", number[0]), text)
    if "#" in text or "++" in text:
        text = _SUFFIX.sub(lambda suffix: _spelt_out(suffix, text), text)
    text = _INITIALS.sub(lambda initials: initials[0].replace(".", ""), text)
    return _VERSION_MARK.sub("", text)


def identifier_terms(text: str) -> tuple[list[str], list[str]]:
    """The extra tokens from the identifiers in a respelled text: words to stem, and tokens to keep exactly."""
    words: list[str] = []
    exact: list[str] = []
    tokens = [token[:_LONGEST_TOKEN] for token in _UNUSUAL.findall(text)]
    for token in tokens:
        for compound in _COMPOUND.findall(token):
            _read_compound(compound, words, exact)
        lowered = token.lower()
        words += [f"dot{extension}" for extension in _EXTENSION.findall(lowered)]
        exact += _SIGNED.findall(lowered)
    if tokens:
        exact += _long_numbers(text)
    return words, exact


def _spelt_out(suffix: re.Match[str], text: str) -> str:
    """Spells out `#` or `++`. It joins a one-letter name, as in `C++`. After `Notepad` it is a separate word."""
    if suffix[0] == "#":
        return "sharp "
    return " pp " if text[max(suffix.start() - 2, 0) : suffix.start() - 1].isalpha() else "pp "


def _read_compound(compound: str, words: list[str], exact: list[str]) -> None:
    """Adds the terms of one token such as `get_user`, `getUser`, `PROJ-12`, `10.0.0.1` or `ann@example.org`."""
    pieces = _SEPARATOR.split(compound)
    runs, separators = pieces[::2], pieces[1::2]
    parts: list[str] = []
    for run in runs:
        inner = _parts(run)
        parts += inner
        words += inner if inner != [run.lower()] else _short_forms(run.lower())
    if len(runs) > 1:
        # Between digits the separator matters: 1.25 is neither 12.5 nor 1/25.
        joints = zip(separators, pairwise(runs), strict=True)
        rest = (sign * (a[-1] + b[0]).isdigit() + b for sign, (a, b) in joints)
        words.append((runs[0] + "".join(rest)).lower())
    hyphenated_word = separators == ["-"] and "".join(runs).isalpha()
    if not hyphenated_word:
        exact += map(" ".join, pairwise(parts))


def _parts(run: str) -> list[str]:
    """Splits `HTTPServer2` into `http`, `server` and `2`. An ordinal such as `3rd` gives only its number."""
    parts: list[str] = []
    for part in map(str.lower, _HUMP.split(run)):
        if (both := _NAME_AND_NUMBER.fullmatch(part)) and not _HASH.fullmatch(part):
            parts += [both[3]] if both[4] in _ORDINAL_ENDINGS else filter(None, both.groups())
        else:
            parts.append(part)
    return parts


def _short_forms(word: str) -> list[str]:
    """Other ways to write a word: the first 7 characters of a commit hash, or `5000` for `5k`."""
    if _HASH.fullmatch(word):
        return [word[:_SHORT_HASH]]
    return [f"{thousands[1]}000"] if (thousands := _THOUSANDS.fullmatch(word)) else []


def _long_numbers(text: str) -> Iterator[str]:
    """Tokens for phone and account numbers, whatever their spacing. The last digits match without a dialling code."""
    for number in _DIGIT_GROUPS.findall(text):
        digits = _NOT_DIGIT.sub("", number)
        if len(digits) in _LONG_NUMBER_DIGITS and not _DATE_OR_DECIMAL.fullmatch(number):
            forms = {digits, *(digits[-count:] for count in _ENDINGS)}
            yield from sorted(forms.difference(_NOT_DIGIT.split(number)))


_SHOUTED_WORDS = 4
_CAPITALS = lazy_regex(r"[A-Z](?<!\w.)[A-Z]+\b")
_KNOWN_ACRONYMS = {"us", "who"}
# A capitalised word in mid-sentence, a lone A as in "plan A", or a text that is one capitalised word.
_CAPITALISED = lazy_regex(
    r"[A-Z](?:(?<=[a-z,] .)[a-z]+\b|(?<=[a-z] A)\b|(?<=^.)[a-z]+(?=(?:['’]s)?$))",
)

_DETERMINERS = {"a", "the", "my", "your", "his", "our", "their"}
_BEFORE_A_NAME = {
    *("with", "to", "from", "for", "about", "by", "of", "is", "was", "did", "does", "has"),
    *("ask", "asked", "tell", "told", "meet", "met", "call", "called", "named"),
}
_BEFORE_A_MONTH = {
    "in",
    "last",
    "next",
    "since",
    "until",
    "before",
    "after",
    "during",
    "early",
    "late",
    "mid",
}
_AFTER_A_NAME = lazy_regex(r"['’]s\b| (?:is|was|has|had|and|said|told|[a-z]+[^e\W]ed|[a-z]{2,}[^su\W]s)\b")
_AFTER_AN_OPENING_VERB = lazy_regex(
    r" (?:i|you|he|she|it|we|they|the|this|that|there|your|my|do|be)\b|[^.!\n]{0,300}\?"
)
_AFTER_AN_ACRONYM = lazy_regex(
    r" (?:department|dept|team|support|helpdesk|visa|citizen|passport|dollars?|embassy)\b"
)
_AMBIGUOUS = lazy_regex(r"\b(?:will|may|can|us|it|who|mine)\b")
_CASED_WORD = lazy_regex(r"\w+")
_LONGEST_WORD = 12


def _is_noun(word: re.Match[str], cased: str) -> bool:
    """Whether an ambiguous stop word is a noun or name here. `word` is a match in the lower-case copy of `cased`."""
    text, before = word.string, _word_before(word)
    if before in _DETERMINERS or len(text) == len(word[0]):
        return True
    if word[0] in ("us", "it"):
        return bool(_AFTER_AN_ACRONYM.match(text, word.end()))
    if word[0] not in ("will", "may"):
        return False
    if word[0] == "may" and (before in _BEFORE_A_MONTH or _beside_number(word, before)):
        return True
    opens_statement = cased[word.start()].isupper() and not _AFTER_AN_OPENING_VERB.match(text, word.end())
    return opens_statement or _is_in_name_position(word)


def _is_in_name_position(word: re.Match[str]) -> bool:
    before = _word_before(word)
    if before in _BEFORE_A_NAME or len(word.string) == len(word[0]):
        return True
    follows = _AFTER_A_NAME.match(word.string, word.end())
    return bool(follows) and (not before or word.string[word.end()] != " ")


def _beside_number(word: re.Match[str], before: str) -> bool:
    return before[:1].isdigit() or word.string[word.end() + 1 : word.end() + 2].isdigit()


def _word_before(word: re.Match[str]) -> str:
    before = word.string[max(0, word.start() - _LONGEST_WORD) : word.start()]
    return before[:-1].rpartition(" ")[2].lower() if before.endswith((" ", "-")) else ""


# In Han and Hangul one character can be a word. In kana, Thai, Lao, Burmese and Khmer it is only a sound.
_MEANINGFUL = "\u3005\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
_UNSPACED = _MEANINGFUL + "\u0e00-\u0eff\u1000-\u109f\u1780-\u17d3\u3041-\u30fa\u30fc"
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # Their vowel signs are not letters to `\w`.
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001f3fa\U0001f400-\U0001faff"

_UNSPACED_RUN = lazy_regex(f"[{_UNSPACED}]+")
_MEANINGFUL_CHARACTER = lazy_regex(f"[{_MEANINGFUL}]")
_WORD = lazy_regex(rf"(?:[^\W_]|[{_INDIC}])+|[{_EMOJI}]")
_ASCII_WORD = lazy_regex("[a-z0-9]+")
_ACCENTED_WORD = lazy_regex(r"\b[A-Za-z]*+[\u00c0-\u024f]\w*")
_OTHER_DIGIT = lazy_regex(r"[^\D0-9]")
_OTHER_HYPHEN = lazy_regex("[\u2010-\u2013\u2212]")
_CONTRACTION = lazy_regex(r"\b[a-z]{2,6}n['’]t\b|(?<=\w)['’](?:s|m|d|re|ve|ll)\b")


def _unaccented(text: str) -> str:
    """Removes accents, and converts digits and hyphens to ASCII."""
    bare = without_accents(text)
    return _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), _OTHER_HYPHEN.sub("-", bare))


def _grams(run: str) -> list[str]:
    """Character bigrams for a script that has no spaces, plus single Han and Hangul characters."""
    pairs = [run[start : start + 2] for start in range(len(run) - 1)]
    return pairs + _MEANINGFUL_CHARACTER.findall(run) or [run]
