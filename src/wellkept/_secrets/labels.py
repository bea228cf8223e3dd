"""Finds secrets by the label next to them, as in `password: hunter22`.

A fast search finds each word that may end a label. Then a bounded stretch of text on each side is examined, to
tell a real value from a placeholder, code or a remark. Text that was found to be a secret is not examined
again, so the time is linear in the text's length.
"""

import re
from collections.abc import Iterator

from wellkept._base.immutable import immutable
from wellkept._base.patterns import lazy_regex
from wellkept._secrets.shapes import Secret

_WORDS = lazy_regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LABEL_WORDS = r"pass(?:word|wd|phrase)?|pwd?|secret|token|key|credentials?"
_GENERIC = lazy_regex(
    rf"{_LABEL_WORDS}|api|access|auth|my|the|new|old|user|username|db|app|client|here|value|string|str|bytes|"
    r"text|none|null|nil|true|false|undefined|empty|change|me|changeme|todo|x+"
)
_PLACEHOLDER_WORD = lazy_regex(r"your.*|example|placeholder|redacted|replace|insert")
_TEMPLATE = lazy_regex(
    r"\$[{(]|\$(?:[A-Z_][A-Z0-9_]*|[a-z_][A-Za-z_]*|\d)\Z|\$\w+(?:[:.\[]|->)[A-Za-z_'\"]|#?\{[{%]?[ \w]|<.*>|"
    r"<[A-Za-z_ |-]+\Z|%[(s]|%\w+%|\[redacted|\[[A-Za-z _-]+\]?\Z|.*(?:\*{3}|\.{3}|…|•{3})|\W*\Z"
)
_LOCATION = lazy_regex(
    r"[\w./-]+\.(?:json|pem|key|txt|ya?ml|p12|env)\Z|"
    r"[a-z]{2,10}://|arn:|(?:~|\.{1,2}|/[a-z]+)/|[A-Z]:\\|[\w.-]+@[\w-]+\.[a-z.]{2,}\Z"
)
_CODE = lazy_regex(
    r"[!&*(\[-]{0,2}[A-Za-z_][\w.]*(?:[(\[<]|::|->|\?\.)(?!\d+[)\]]\w)|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+!?\Z|[(\[{]"
)
_NAME_OF_A_SECRET = lazy_regex(rf"(?i)(?:[a-z0-9]+_)*(?:{_LABEL_WORDS})(?:_[a-z0-9]+)*\d?")
_ENDS_IN_A_LABEL = lazy_regex(rf"(?i)\.\w*(?:{_LABEL_WORDS})\d?\Z")
_TERM = lazy_regex(
    r"(?i)(?:sha|aes|utf|rsa|md|base|argon|pbkdf|oauth|[hr]s)-?\d{1,4}(?:id)?(?:-[a-z]+)?|"
    r"\d+(?:-\d+)?\+?-?(?:bit|byte|char|character|digit|letter|day|word)s?(?:-long)?|\d{4}-\d\d-\d\d"
)
# Words that describe a password, as in "my password is incorrect".
_DESCRIPTION = lazy_regex(
    r"(?i)[a-z]{2,11}(?:ed|ing|ly|[ai]ble|ive|[ae]nt|ful|less|ous|al|ory|ary|ion|ate|ic|er|est|ten|ken)|"
    r"(?:in|un)?(?:correct|valid|secure|safe|known|set)|strong|simple|complex|unique|random|hidden|stolen|"
    r"enough|default|common|below|above|always|never|(?:some|any|no|every)(?:thing|where|one)|public|"
    r"boolean|number|plaintext|obsolete|lengthy|(?:upper|lower)case"
)
_IN_A_SENTENCE = lazy_regex(
    rf"(?i)\b(?:{_LABEL_WORDS}|the|an?|is|are|not|to|of|for|or|and|must|be|your|enter|required|invalid)\b"
)
_TWO_CHANGES = lazy_regex(r"[A-Za-z]\d+[A-Za-z]|\d[A-Za-z]+\d|[a-z][A-Z]{2}|[0-9A-Fa-f]{16}")
_UNLIKE_A_WORD = lazy_regex(r"\d|[A-Za-z][!@#$%^&*+=]|[!@#$%^&*+=][A-Za-z]")
_WALLET_ADDRESS = lazy_regex(r"0x[0-9a-fA-F]{40}")

_MAX_VALUE = 200
"""Only this many characters of a value are examined. The rest of a longer value is masked with them."""
_MAX_NAME = 48
_SHORTEST_IN_INI = 12
_SHORTEST_PASSWORD, _SHORTEST_TOKEN, _SHORTEST_IN_PROSE, _SHORTEST_BARE_KEY = 6, 8, 16, 24

# One pattern for each stem, since searching for fixed text is many times faster than for alternatives.
_LABELS = {
    stem: lazy_regex(rf"{stem}{ending}(?![a-z0-9])")
    for stem, ending in {
        "pass": "(?:word|wort|wd|[ _-]?phrase|code)?",
        "pw": "d?",
        "secret": "(?:_key_base)?",
        "credential": "s?",
        **dict.fromkeys(
            ("token", "key", "auth", "contraseña", "senha", "mot de passe", "wachtwoord", "пароль"), ""
        ),
    }.items()
} | {word: lazy_regex(word) for word in ("密码", "密碼", "パスワード", "비밀번호", "密钥")}
_KEY_LABELS = ("secret", "token", "key", "auth", "credential", "密钥")
_ABBREVIATIONS = ("pass", "pw", "pwd")
_NAME_BACKWARDS = lazy_regex(r"[A-Za-z0-9_.-]*")
_WORD_BACKWARDS = lazy_regex(r"[^\s\"'`“‘\\]+")
_SECRET_KEY = lazy_regex(
    r"(?:api|secret|private|access|encryption|signing|master|account|client|auth|app|subscription)[ _-]?key\Z"
)
# A pagination cursor is called a token too. If it were masked, the model could not ask for the next page.
_CURSOR = lazy_regex(r"(?:(?:[Nn]ext_?)?(?:[Pp]age|[Cc]ontinuation|[Ss]ync)|[Nn]ext)_?[Tt]oken")
_NOT_A_LOGIN = lazy_regex(
    r"(?:boarding|bus|day|season|ski|rail|gym|first|second|by|com|sur|render)[ _-]?pass\Z"
)
_HOUSEHOLD = lazy_regex(r"(?<![a-z])(?:wi-?fi|wlan|wpa|ssid|door|locker|meeting)(?![a-z])|zoom\.us/")

_QUOTE = r"""\\{0,3}["'`]"""
_ASSIGNMENT = lazy_regex(
    rf"(?:{_QUOTE})?\]?(?:: ?(?:str|string|String) ?(?==))?[ \t]{{0,20}}+(?::=|=>|[=:：](?![=:]))[ \t]{{0,20}}+"
)
_OTHER_SETTING = lazy_regex(
    rf"(?:{_QUOTE})?,?(?:\s|\\n){{1,40}}+(?:{_QUOTE})?value(?:{_QUOTE})? ?[:=] ?"  # A name and a value, as fields.
    r"|>(?=[^<\n]{1,200}+</)"  # XML
    r"|(?<=[A-Z])['\"], ?(?=['\"])"  # define("NAME", "value")
    r"|(?<=PASSWORD) (?=')"  # SQL
)
_HEADING = lazy_regex(
    r"(?:(?: (?:for|to|of)(?: [\w.@'-]{1,30}+){1,4})?[*_`]{0,2}(?:</\w{1,6}>)? ?[:：][*_]{0,2}(?:</\w{1,6}>)?"
    r"[ \t]{0,20}+(?:\r?\n|(?:\\r)?\\n)?|[*`]{0,2} {1,20}+\| {1,20}+)"
)
_SENTENCE = lazy_regex(
    r"(?i:(?: (?:for|to|of|on|at|in|für|de|del)(?: [\w.@'’-]{1,30}+){1,5}?)?"
    r"(?:(?: (?:is|was|will be|should be|ist|lautet|es|est|é|è)|['’]s)(?: (?:now|still|just|set to|changed to))?"
    r"| to| [-\u2013\u2014]):? {1,3}+| ?(?:是|为|為|は|는)[:：]? ?)"
)
_SPACE = lazy_regex(r" ")
_LABEL_AFTER = lazy_regex(
    r" (?:as|is) (?:my|our|the|your|his|her|their)(?: [\w-]{1,20}+){0,2}? pass(?:word|phrase)\b"
)
_PHRASE = lazy_regex(
    r"(?![a-z]{1,20}(?:ed|ing|ly) )[a-z]{2,20}+(?: [a-z]{2,20}+){2,11}+(?=[.,;\r\n\"]|\\n|\Z)"
)

_QUOTED = lazy_regex(
    rf"[bru]?(?P<quote>{_QUOTE}|\*\*|[“‘«「])(?![\s),;:\]}}])"
    rf"(?P<value>(?:(?!(?P=quote))(?:\\.|[^\\\n\"”’»」])){{1,{_MAX_VALUE}}}+)(?:(?P=quote)|[”’»」])"
)
_BARE_CHARACTER = r"(?:(?!</|&\w{1,30}=|[,;]\w{1,30}[= :])[^\s\"'`\\\u2018-\u201f\u2e80-\uffff])"
_BARE = lazy_regex(rf"(?:{_QUOTE})?(?P<value>{_BARE_CHARACTER}{{1,{_MAX_VALUE}}}+)")
_REST = lazy_regex(rf"{_BARE_CHARACTER}*+")
_END_OF_LINE = lazy_regex(r"[ \t]{0,20}+(?:[\r\n#|]|\\+n|</|\Z)|[\"`](?!\w)")
_END_OF_CLAUSE = lazy_regex(r"[.,;!)。，]| (?:and|but|so|if|for|now)\b")

# Commands and URLs with a secret in a fixed position, which is the group `value`. A pattern is tried only if the
# word paired with it is in the text.
_FIXED_PLACES = (
    (
        "://",
        r"://[^\s:/@]{0,200}+:"
        r"(?P<value>(?:[^\s/@\"\\]{1,200}+@(?=[^\s/@\"\\,]{1,200}+@))?[^\s/@\"\\]{1,200}+)@",
    ),
    ("curl", r" (?:-u|--user)[ =]?['\"]?[^\s:'\"]{1,100}+:(?!\d+\b)(?P<value>[^\s'\"\\]{4,200}+)"),
    ("mysql", r"mysql\w{0,8}(?: [^\s]{1,60}+){0,10}? -p(?![\d:]++\b)['\"]?(?P<value>[^\s'\"`\\]{4,200}+)"),
    ("sshpass", r"sshpass -p ?['\"]?(?P<value>[^\s'\"`\\]{4,200}+)"),
    (" login ", r" login(?: [^\s]{1,60}+){0,6}? -p (?![\d:]++\b)['\"]?(?P<value>[^\s'\"`\\]{6,200}+)"),
    ("redis-cli", r"redis-cli(?: [^\s]{1,60}+){0,10}? -a ['\"]?(?P<value>[^\s'\"`\\]{4,200}+)"),
    ("requirepass", r"(?m)requirepass ['\"]?(?P<value>[^\s'\"`\\]{6,200}+)(?=['\"\r\\]|$)"),
    ("auth", r"auth(?: ?= ?)?\(['\"][^'\"\n]{0,100}+['\"], ?['\"](?P<value>[^\s'\"\\]{4,200}+)['\"]\)"),
    ("identified", r"identified (?:with \w{1,40} )?by '(?P<value>[^'\"\\\n]{1,200}+)'"),
)
_FIXED_PATTERNS = [(word, lazy_regex(pattern)) for word, pattern in _FIXED_PLACES]
_AUTHORIZATION = lazy_regex(
    rf"(?:authorization(?:{_QUOTE})?\]?(?:\*\*)? ?[:=,](?:\*\*)? {{0,3}}(?:{_QUOTE})?"
    r"(?P<scheme>[a-z]{3,10} )?|bearer )"
    r"(?P<value>[a-z0-9_.~+/-]{8,}+=*)"
)
_COOKIE_HEADER = lazy_regex(rf"cookie(?:{_QUOTE})?: ?(?:{_QUOTE})?(?P<cookies>[^\n\"'\\]++)")
_COOKIE = lazy_regex(r"(?:sess|sid|auth|token|jwt)[\w.-]{0,20}+=(?P<value>[^\s;]{16,}+)")
_SIGNED_URL = lazy_regex(r"sig(?<=[?&-]sig)(?:nature)?=(?P<value>[a-z0-9%_+/~-]{20,}+=*)")


@immutable
class _Label:
    word: str
    """The word that was found, in lower case."""
    name: str
    """The whole name that ends with it, as written: `DB_PASSWORD`, `--password` or `Password`."""
    before: str
    """The text up to the label's end, in lower case."""

    @property
    def is_password(self) -> bool:
        return not self.word.startswith(_KEY_LABELS)

    @property
    def is_compound(self) -> bool:
        return len(self.name.strip("_.-")) > len(self.word)

    @property
    def starts_a_line(self) -> bool:
        rest = self.before[: -len(self.name)]
        return not rest or rest.endswith(("\n", "\\n"))

    @property
    def is_household(self) -> bool:
        """Whether it is a shared password, such as for wifi, that people ask to be reminded of."""
        return self.is_password and bool(
            _HOUSEHOLD.search(self.name.lower() if self.is_compound else self.before)
        )

    @property
    def is_vague(self) -> bool:
        """Whether it is just "key" or "auth". Most things with those names are not secret."""
        return self.word in ("key", "auth") and not _SECRET_KEY.search(self.before)


@immutable
class _Value:
    text: str
    start: int
    quoted: bool

    @property
    def stop(self) -> int:
        return self.start + len(self.text)


def by_label(text: str) -> Iterator[Secret]:
    """The secrets that have a label. They are unordered, and may overlap."""
    lower = text.replace("İ", "i").lower()  # Only this letter's lower case has another length.
    yield from _in_headers(text, lower)
    for word, pattern in _FIXED_PATTERNS:
        for match in pattern.finditer(lower) if word in lower else ():
            if not is_placeholder(text[match.start("value") : match.end("value")]):
                yield Secret(*match.span("value"), "credential")
    yield from _before_labels(text, lower)
    done = 0
    matches = (
        match for stem, pattern in _LABELS.items() if stem in lower for match in pattern.finditer(lower)
    )
    for match in sorted(matches, key=re.Match.start):
        if match.start() >= done and (secret := _after_label(text, lower, match)):
            done = secret.stop
            yield secret


def is_placeholder(value: str) -> bool:
    """Whether a value is a variable, a placeholder, a redaction mark, or the location of a secret."""
    if _TEMPLATE.match(value) or _LOCATION.match(value):
        return True
    words = [word.lower() for word in _WORDS.findall(value)]
    if not words or any(map(str.isdigit, value)):
        return False
    return any(map(_PLACEHOLDER_WORD.fullmatch, words)) or all(map(_GENERIC.fullmatch, words))


def is_code(value: str) -> bool:
    """Whether a value without quotation marks is a call, an attribute, or a variable that holds a secret."""
    return bool(_CODE.match(value) or _NAME_OF_A_SECRET.fullmatch(value)) and not _is_generated(value)


def is_plainly_code(value: str) -> bool:
    """A stricter `is_code`, for places where code is unlikely. It does not take `Tulip.crane42` for an attribute."""
    return is_code(value) and ("(" in value or "[" in value or bool(_ENDS_IN_A_LABEL.search(value)))


def is_random(value: str, length: int) -> bool:
    """Whether a value has at least this length and looks machine-generated."""
    return (
        len(value) >= length
        and " " not in value
        and bool(_TWO_CHANGES.search(value))
        and not _WALLET_ADDRESS.fullmatch(value)
    )


def _is_generated(value: str) -> bool:
    """Generated tokens can hold dots, as attributes do, but they mix letters and digits far more often."""
    return "(" not in value and "[" not in value and len(_TWO_CHANGES.findall(value)) >= 4


def is_unlike_a_word(value: str) -> bool:
    """Whether a value has digits or symbols in it, and is not a technical term such as `SHA-256`."""
    return " " not in value and bool(_UNLIKE_A_WORD.search(value)) and not _TERM.fullmatch(value)


def could_be_password(value: str) -> bool:
    """Whether plain words could be a password, and are not a remark about one."""
    if " " in value:
        return value.islower() and not _IN_A_SENTENCE.search(value)
    parts = value.split("-")
    if len(parts) == 2 or not all(map(str.isalpha, parts)):  # As in "case-sensitive"
        return False
    return value.isascii() and not _DESCRIPTION.fullmatch(value)


def _in_headers(text: str, lower: str) -> Iterator[Secret]:
    for match in _AUTHORIZATION.finditer(lower) if "authorization" in lower or "bearer " in lower else ():
        start, stop = match.span("value")
        value = text[start:stop].rstrip(".")
        judged = value[:_MAX_VALUE]
        named = match["scheme"] in ("basic ", "bearer ", "token ")
        is_secret = is_random(judged, _SHORTEST_TOKEN if named else _SHORTEST_IN_PROSE) or (
            is_unlike_a_word(judged) and (named or (match[0].startswith("bearer") and len(value) >= 16))
        )
        if is_secret and not is_placeholder(judged):
            yield Secret(start, start + len(value), "token")
    for header in _COOKIE_HEADER.finditer(lower) if "cookie" in lower else ():
        for match in _COOKIE.finditer(lower, *header.span("cookies")):
            if not is_placeholder(match["value"][:_MAX_VALUE]):
                yield Secret(*match.span("value"), "token")
    for match in _SIGNED_URL.finditer(lower) if "sig" in lower else ():
        yield Secret(*match.span("value"), "token", certain=False)  # A person may want the link again.


def _before_labels(text: str, lower: str) -> Iterator[Secret]:
    """Finds a secret that comes before its label, as in "I use ... as my password"."""
    for match in _LABEL_AFTER.finditer(lower) if " pass" in lower else ():
        before = text[max(match.start() - _MAX_VALUE, 0) : match.start()].rstrip("\\\"'`”’")
        word = _WORD_BACKWARDS.match(before[::-1])
        value = word[0][::-1] if word else ""
        looks_chosen = (
            is_unlike_a_word(value) and any(map(str.isalpha, value)) and len(value) >= _SHORTEST_TOKEN
        )
        if looks_chosen and not is_placeholder(value) and not is_plainly_code(value):
            stop = max(match.start() - _MAX_VALUE, 0) + len(before)
            yield Secret(stop - len(value), stop, "credential", certain=False)


def _after_label(text: str, lower: str, match: re.Match[str]) -> Secret | None:
    end = match.end()
    for separator in (_ASSIGNMENT, _OTHER_SETTING, _HEADING, _SENTENCE, _SPACE):
        gap = separator.match(text, end)
        if gap and separator is not _SPACE and match[0].endswith("phrase"):
            phrase = _PHRASE.match(text, gap.end())
            if phrase and could_be_password(phrase[0]):
                return Secret(*phrase.span(), "credential", certain=False)
        if not gap or not (value := _value_at(text, gap.end())) or not (label := _label(text, lower, match)):
            continue
        in_a_setting = separator in (_ASSIGNMENT, _OTHER_SETTING) and _is_configuration(label, gap[0])
        if in_a_setting or (separator is _SPACE and label.name.startswith("--")):
            found, certain = _is_secret_setting(label, gap[0], value, text), not label.is_household
        else:
            found, certain = _is_secret_in_prose(label, gap, value, text), not label.is_password
        if found and not is_placeholder(value.text):
            rest = None if value.quoted or len(value.text) < _MAX_VALUE else _REST.match(text, value.stop)
            return Secret(value.start, rest.end() if rest else value.stop, "credential", certain)
    return None


def _label(text: str, lower: str, match: re.Match[str]) -> _Label | None:
    start, end = max(match.end() - _MAX_NAME, 0), match.end()
    backwards = _NAME_BACKWARDS.match(text[start:end][::-1])
    name = backwards[0][::-1] if backwards else ""
    if name.startswith("n") and text.endswith("\\", 0, end - len(name)):
        name = name[1:]  # An escaped line break.
    label = _Label(match[0], name, lower[start:end])
    if _CURSOR.fullmatch(name) or (label.word == "pass" and _NOT_A_LOGIN.search(label.before)):
        return None
    return label


def _value_at(text: str, at: int) -> _Value | None:
    if match := _QUOTED.match(text, at):
        value = _Value(match["value"], match.start("value"), quoted=True)
    elif match := _BARE.match(text, at):
        bare = match["value"]
        if len(bare) < _MAX_VALUE:  # Punctuation at its end belongs to the sentence or the code around it.
            bare = bare.rstrip(",;:)]}?") if bare.endswith("...") else bare.rstrip(".,;:)]}?")
        value = _Value(bare, match.start("value"), quoted=False)
    else:
        return None
    return value if len(value.text) >= 4 else None


def _is_configuration(label: _Label, separator: str) -> bool:
    """Whether a label looks like configuration (`password=`, `db_password:`) and not prose ("Password:")."""
    if label.is_compound or separator.strip() not in (":", "：", "=") or separator == "=":
        return True
    line = label.before.rpartition("\n")[2].rpartition("\\n")[2].removesuffix(label.word)
    return label.name.islower() and not line.rstrip()[-1:].isalpha()


def _is_secret_setting(label: _Label, separator: str, value: _Value, text: str) -> bool:
    """Whether the value of a setting is a secret."""
    word, in_capitals = value.text, label.name.isupper()
    in_environment = in_capitals and separator == "="
    if not value.quoted and (is_plainly_code if in_environment else is_code)(word):
        return False
    if label.is_vague:
        in_a_url = label.before.endswith(("?key", "&key"))
        return (in_capitals or in_a_url or label.word == "auth") and _is_bare_key(label, word)
    if not label.is_password:
        if is_random(word, _SHORTEST_TOKEN):
            return True
        looks_chosen = word.isalpha() and (in_environment or (value.quoted and label.word != "token"))
        return len(word) >= _SHORTEST_TOKEN and (is_unlike_a_word(word) or looks_chosen)
    if in_environment and label.is_compound:
        return True
    if is_unlike_a_word(word):
        return value.quoted or len(word) >= _SHORTEST_PASSWORD
    if label.word in _ABBREVIATIONS and not label.is_compound:
        return False
    if value.quoted:
        return " " not in word or could_be_password(word)
    # A bare word is a variable in `password = entered` and `login(password=entered)`.
    # A long one at the start of a line is more likely to be in an INI file.
    in_ini = len(word) >= _SHORTEST_IN_INI and label.starts_a_line
    is_text = separator in ("=", " ", ">") or ":" in separator or in_capitals or (in_ini and word.islower())
    return is_text and bool(_END_OF_LINE.match(text, value.stop)) and _is_plain_password(word)


def _is_secret_in_prose(label: _Label, gap: re.Match[str], value: _Value, text: str) -> bool:
    """Whether the value after a label in a sentence, a list or a table is a secret."""
    word = value.text
    if not value.quoted and (is_plainly_code if gap.re.pattern == _SENTENCE.pattern else is_code)(word):
        return False
    if not label.is_password:
        if label.is_vague or (
            gap.re.pattern == _SPACE.pattern and label.word != "key" and not label.is_compound
        ):
            return False
        if gap.re.pattern == _ASSIGNMENT.pattern and label.word == "key":
            return len(word) >= _SHORTEST_TOKEN and is_unlike_a_word(word)
        return is_random(word, _SHORTEST_IN_PROSE)
    is_loose = (
        gap.re.pattern == _SPACE.pattern or label.word in _ABBREVIATIONS or gap[0].endswith(("\n", "\\n"))
    )
    if is_unlike_a_word(word):
        if is_loose:
            return len(word) >= _SHORTEST_TOKEN and _mixes_letters_and_digits(word, label)
        return len(word) >= _SHORTEST_PASSWORD or word.isdigit()
    if is_loose or gap[0].endswith((" to ", "| ")):
        return False
    if value.quoted:
        return could_be_password(word)
    ends = _END_OF_LINE.match(text, value.stop) or (
        gap.re.pattern == _SENTENCE.pattern and _END_OF_CLAUSE.match(text, value.stop)
    )
    return bool(ends) and _is_plain_password(word)


def _is_bare_key(label: _Label, word: str) -> bool:
    is_public = label.before.endswith(("public_key", "publishable_key", "idempotency_key", "cache_key"))
    return not is_public and is_random(word, _SHORTEST_BARE_KEY)


def _is_plain_password(word: str) -> bool:
    return len(word) >= _SHORTEST_PASSWORD and could_be_password(word)


def _mixes_letters_and_digits(word: str, label: _Label) -> bool:
    """Whether the word has both letters and digits. After a bare "pass", usually a verb, it never counts."""
    is_verb = label.word == "pass" and not label.is_compound and not re.search("user|login", label.before)
    return not is_verb and any(map(str.isdigit, word)) and any(map(str.isalpha, word))
