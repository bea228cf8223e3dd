"""Finds secrets by their own format: private keys, providers' tokens and card numbers.

Every pattern here reads a bounded stretch, or consumes all that it reads, so time is linear in the text's
length.
"""

import re
import string
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from wellkept._base.patterns import lazy_regex

_KEY_MARKER = lazy_regex(r"(?P<side>BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}")
_MAX_KEY, _MAX_BROKEN_KEY = 100_000, 4000
# Between the lines of a key there may be line breaks, escaped ones, quotation marks, comment signs or line numbers.
_KEY_GAP = r"(?:[\s\"'`,>#*+|→-]|\\++[nr]?|<br ?/?>|\d{1,6}+(?=[\s:→|]):?){0,80}+"
_KEY_FIELD = r"(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,100}+"
_KEY_LINES = lazy_regex(rf"(?:{_KEY_GAP}(?:{_KEY_FIELD}|[A-Za-z0-9+/=]{{20,}}+))++")
_KEY_LAST_LINES = lazy_regex(r"(?:(?:\s|\\++[nr]){1,80}+[A-Za-z0-9+/=]{1,19}+(?=[\r\n\\\"']|\Z)){0,2}")
_KEY_LINES_BACKWARDS = lazy_regex(
    r"[- ]{4,6}+(?:(?:\s|[nr]\\++){1,80}+[A-Za-z0-9+/=]{1,19}+(?=\s|\\))?"
    r"(?:(?:\s|[nr]?\\++){1,80}+[A-Za-z0-9+/=]{20,}+)++"
)
_KEY_DATA = lazy_regex(r"[A-Za-z0-9+/]{16}")
_PUTTY_KEY = lazy_regex(r"Private-Lines: \d{1,3}")

_PREFIXES = (
    r"sk-|sk_|[sr]k_(?:live|test|prod)_|whsec_|gsk_|xai-|pplx-|hf_|r8_|nvapi-|csk-|tvly-|pcsk_|lsv2_|fw_|"
    r"gh[pousr]_|github_pat_|gl(?:pat|dt|ft|rt|ptt|cbt|oas|soat|agent|imt)-|glsa_|glc_|npm_|pypi-|dckr_pat_|"
    r"rubygems_|xox[abeoprs]-|xapp-|GOCSPX-|do[opr]_v1_|shp(?:at|ca|pa|ss)_|sq0(?:atp|csp)-|lin_api_|ntn_|"
    r"sbp_|sb_secret_|pscale_(?:tkn|pw|oauth)_|PMAK-|NRAK-|sntry[su]_|figd_|xkeysib-|tskey-|ops_eyJ|"
    r"hv[sbr]\.|ya29\.|dp\.(?:pt|st|sa|ct)\.|AGE-SECRET-KEY-1"
)
_TOKENS = lazy_regex(
    r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt])|(?<=%3D)|(?<=%20)|(?<=/bot)|(?<=[A-Z]_)"
    r"|(?<=[\[\d][mK]))(?:"  # The end of a terminal's code for a colour
    r"(?P<jwt>eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+)"
    rf"|(?:{_PREFIXES})(?P<body>[\w-]{{20,}}+(?:\.[\w-]{{20,}}+)*+)"
    r"|AIza[\w-]{30,}+"  # Google
    r"|(?:AKIA|ASIA|ABIA|ACCA)[0-9A-Z]{16}\b|(?:ABSK|bedrock-api-key-)[\w+/]{80,}+=*"  # AWS
    r"|[\w~.]{3}\dQ~[\w~.-]{31,34}"  # Microsoft Entra
    r"|ATATT3[\w=-]{100,}+"  # Atlassian
    r"|AKCp[A-Za-z0-9]{69}\b"  # Artifactory
    r"|LTAI[A-Za-z0-9]{20}\b"  # Alibaba Cloud
    r"|SG\.[\w-]{22}\.[\w-]{43}"  # SendGrid
    r"|pat[A-Za-z0-9]{14}\.[0-9a-f]{64}"  # Airtable
    r"|(?:dapi|SK)[0-9a-f]{32}\b|[0-9a-f]{32}-us\d\d?\b"  # Databricks, Twilio, Mailchimp
    r"|\d{8,10}:AA[\w-]{33}"  # Telegram
    r"|[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,}+"  # Discord
    r"|(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks)/"
    r"(?P<webhook>[\w/-]{30,}+))",
    re.ASCII,
)
_TOKEN_CHARACTERS = string.ascii_letters + string.digits + "_-.:/+=~"
_TOKEN_CHARACTERS_AS_X = bytes(ord("x" if chr(code) in _TOKEN_CHARACTERS else " ") for code in range(256))
_LONG_WORD = lazy_regex(b"x" * 20 + b"x*")
_RANDOM = lazy_regex(r"[A-Za-z]\d{1,40}+[A-Za-z]|[a-z][A-Z]{2}|\d{4}|[A-Za-z0-9]{20}")
_FILLER = lazy_regex(r"(?i)\D{0,40}?(?:x{8}|your[_-])\D*+")

_CARD = lazy_regex(
    r"[2-6](?:(?<![\w.-].)|(?<=\\[nrt].))"
    r"(?:(?<=3)[47]\d\d[ -]?\d{6}[ -]?\d{5}|(?!(?<=2)[0189])\d{3}(?:\d{12,15}|(?:[ -]\d{4}){3}))(?!\w|[.-]\d)",
    re.ASCII,
)
_PAYMENT_CARD = lazy_regex(
    r"(?i)\b(?:(?:credit|debit|bank|my|the|our)[ _]?card|card[ _]?n(?:umber|o)|visa|mastercard|amex|cv[vc])\b"
)
_OTHER_NUMBER = lazy_regex(
    r"(?i)(?<![a-z])(?:order|tracking|imei|serial|invoice|booking|ticket|gift|loyalty|library|membership|id)"
    r"(?:[\W_]{1,4}+(?:number|no|id|card|code|is|was)){0,3}[\W_]{0,5}\Z"
)
_CARD_CONTEXT = 48


class Secret(NamedTuple):
    """Where a secret is in a text."""

    start: int
    stop: int
    kind: str
    certain: bool = True
    """False for what a person may want remembered, such as a wifi password. Only `secrets=` acts on those."""


def by_shape(text: str) -> Iterator[Secret]:
    """The secrets that have a known format. They are unordered, and may overlap."""
    yield from _private_keys(text)
    yield from _tokens(text)
    yield from _cards(text)


def _private_keys(text: str) -> Iterator[Secret]:
    """Finds each private key, from its header to its footer. A truncated key may lack either."""
    markers = list(_KEY_MARKER.finditer(text)) if "PRIVATE KEY" in text else []
    done = 0
    for marker, following in zip_longest(markers, markers[1:]):
        if marker.start() < done:
            continue
        if marker["side"] == "BEGIN":
            lead = text[max(marker.start() - 5, 0) : marker.start()]
            start, stop = (
                marker.start() - len(lead) + len(lead.rstrip("-")),
                _key_end(text, marker, following),
            )
        else:
            # This footer has no header, so match the key's lines backwards from it.
            lines = _KEY_LINES_BACKWARDS.match(text[done : marker.start()][::-1])
            start, stop = (marker.start() - lines.end(), marker.end()) if lines else (0, 0)
        if stop:
            yield Secret(start, stop, "private key")
        done = stop or marker.end()
    for header in _PUTTY_KEY.finditer(text):
        if lines := _KEY_LINES.match(text, header.end()):
            yield Secret(
                header.end(), (_KEY_LAST_LINES.match(text, lines.end()) or lines).end(), "private key"
            )


def _key_end(text: str, header: re.Match[str], following: re.Match[str] | None) -> int:
    """Where the key after this header ends, or 0 if the header is only mentioned and no key follows."""
    lines = _KEY_LINES.match(text, header.end())
    if following and following["side"] == "END":
        limit = header.end() + (_MAX_KEY if lines else _MAX_BROKEN_KEY)
        if following.start() < limit and _KEY_DATA.search(text, header.end(), following.start()):
            return following.end()
    return (_KEY_LAST_LINES.match(text, lines.end()) or lines).end() if lines else 0


def _tokens(text: str) -> Iterator[Secret]:
    # The pattern is slow, so it is tried only on words that are long enough. Prose has few of them.
    outline = text.encode("ascii", "replace").translate(_TOKEN_CHARACTERS_AS_X)
    for word in _LONG_WORD.finditer(outline):
        for match in _TOKENS.finditer(text, *word.span()):
            body = match["body"] or match["webhook"]
            if not body or (_RANDOM.search(body) and not _FILLER.fullmatch(body)):
                span = match.span("webhook") if match["webhook"] else match.span()
                yield Secret(*span, "token" if match["jwt"] or match["webhook"] else "API key")


def _cards(text: str) -> Iterator[Secret]:
    """Finds card numbers.

    One number in ten passes the Luhn check by chance, so only one near a word like "card" is certain.
    """
    for match in _CARD.finditer(text):
        start, stop = match.span()
        before = max(start - _CARD_CONTEXT, 0)
        if _passes_luhn(match[0]) and not _OTHER_NUMBER.search(text, before, start):
            named = _PAYMENT_CARD.search(text, before, stop + _CARD_CONTEXT)
            yield Secret(start, stop, "card number", certain=bool(named))


def _passes_luhn(number: str) -> bool:
    digits = [int(each) for each in reversed(number) if each.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * each, 10)) for each in digits[1::2])) % 10 == 0
