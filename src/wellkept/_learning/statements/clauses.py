"""Picks out the clauses of a message that are the person's own words, and that state something.

Code, quotations, pasted documents, role-play and suppositions are left out here, by rules that read the whole
message. The classifier sees one clause at a time, so it could not tell.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wellkept._base.patterns import lazy_regex

MAX_CHARACTERS = 8_000  # Of a message. What comes after this is nearly always pasted.
MAX_CLAUSE = 400
_BLANK = "\0"  # Stands in for each character that is not the person's own, so that offsets stay right.


class Clause(NamedTuple):
    """Offsets of a clause in its message, and where the clause before it in its sentence starts, if there is one."""

    start: int
    stop: int
    previous: int | None


def _pattern(source: str) -> re.Pattern[str]:
    return lazy_regex(source, re.IGNORECASE | re.MULTILINE)


class Phrases:
    """A pattern that ignores letter case. Write it in lower case, and never with a space first.

    It is about four times as quick as `re.IGNORECASE`, since it lowers the text and skips the insides of words.
    """

    def __init__(self, source: str) -> None:
        self._pattern = lazy_regex(rf"(?! |(?<=[a-z])[a-z])(?:{source})", re.MULTILINE)

    def search(self, text: str) -> re.Match[str] | None:
        # İ is the one letter that grows when it is lowered, which would shift the match's offsets.
        return self._pattern.search(text.replace("İ", "I").lower())


_DOCUMENT = (
    r"(?:e-?mails?|letters?|essays?|texts?|messages?|paragraphs?|passages?|sentences?|drafts?|posts?|articles?|"
    r"stor(?:y|ies)|poems?|lyrics|speech|toast|bio|reviews?|transcripts?|excerpts?|chapters?|scenes?|scripts?|"
    r"monologue|dialogue|documents?|notes?|comments?|tweets?|captions?|prompts?|statement|intro(?:duction)?|"
    r"entry|quotes?|thread|ticket|complaint|reply|response|cv|r[eé]sum[eé]|listing|ad|logs?|output|testimonial)"
)
_TASK = (
    r"(?:translat\w+|proof-?read\w*|re-?writ\w+|rephras\w+|reword\w*|paraphras\w+|summari[sz]\w+|polish|edit|"
    r"correct|fix|check|improve|shorten|tidy|clean up|critique|review|grade|analy[sz]e|classify|continue|"
    r"tighten|simplify|extract|(?:reply|respond) to|look (?:at|over)|read|feedback on|think of|make|turn|rate)"
)
_NOT_OWN = _pattern(
    r"(```|~~~|\"\"\")[\s\S]*?(?:\1|\Z)"  # A fence, closed or not.
    r"|<([a-z][\w-]{0,40})(?: [^<>\n]{0,200})?>[\s\S]*?(?:</\2>|\Z)"
    r"|^[ \t]*(?:>|\||//|#|\$ ).*"
    r"|^(?: {4}|\t)(?![ \t]*(?:[-*•]|\d+[.)]) ).*"
    r"|^.*[{};][ \t]*$"
)
_QUOTATION = lazy_regex(
    r"(?<!\d)\"[^\"]{1,3000}\"|“[^”]{1,3000}”|„[^“”]{1,3000}[“”]|«[^»]{1,3000}»|「[^」]{1,3000}」|`[^`\n]{1,300}`"
    r"|(?<!\w)['‘](?=\w)(?:[^'’\n]|(?<=\w)['’](?=\w)){1,600}['’](?!\w)"
)
_FIRST_PERSON = _pattern(r"\b(?:i|im|my|me|we|our)\b|我")
# Everything after one of these is somebody's text, and not talk with the assistant.
_PASTE_FOLLOWS = Phrases(
    rf"\b{_TASK}\b[^.?!:\n]{{0,40}}\b(?:this|these|following|below|grammar|typos|{_DOCUMENT})\b"
    r"[^.?!:\n]{0,80}(?::|[.?!]?[ \t]*\n)"
    r"|\b(?:translate|proof-?read|rewrite|rephrase|paraphrase|summari[sz]e|how (?:do|would) (?:i|you) say|"
    r"tradu[a-z]+|übersetze?|vertaal|corrig[a-z]+|korrigiere?)\b[^.?!:\n]{0,60}[:\n]"
    r"|\b(?:translate|proof-?read|rewrite|rephrase|paraphrase|summari[sz]e) (?:this|these|the following)\b"
    r"[^.?!:\n]{0,60}[.?!]"
    r"|\b(?:here(?:['’]s| is| are)|below is|this is|attached is|(?:got|received|found|pasting|wrote) th(?:is|e))\b"
    rf"[^.?!:\n]{{0,40}}\b(?:{_DOCUMENT}|from)\b[^.?!:\n]{{0,80}}(?::|[.?!]?[ \t]*\n)"
    rf"|\b(?:here(?:['’]s| is)|below is) (?:an?|the|my|his|her|their) (?:\w+ )?{_DOCUMENT}\b"
    r"|\b(?:made-up|fictional|fake|imaginary) (?:person|character|persona|user|customer|profile)\b"
    r"|\b(?:wrote|writes|written|said|says|sent|texted|posted|replied|reads|asked me|told me)\b[^.?!:\n]{0,30}:(?!\d)"
    r"|\b(?:does|is) (?:this|the following)\b[^.?!:\n]{0,30}\b(?:sound|read|ok|okay|correct|right|too \w+|natural)\b"
    r"[^.?!:\n]{0,40}(?::|\?[ \t]*\n)"
    rf"|^(?!notes?\b)(?:my |the |original |example |sample )?(?:{_DOCUMENT}|from|subject|input)[ \t]*:"
    r"|^(?:dear [^\n,]{1,40}[,:]|to whom it may concern|-+ ?(?:forwarded|original) message)"
    r"|^(?:hi|hello|hey) (?!there|again|claude|chatgpt|assistant)\w+,[ \t]*\n"
    r"|(?:翻译|润色|改写|修改|总结)[^。：:\n]{0,20}[：:]"
)
_PASTE_PRECEDES = Phrases(
    rf"\b{_TASK}\b[^.?!:\n]{{0,20}}\b(?:the|{_DOCUMENT}) above\b"
    r"|\b(?:translate|proof-?read|rewrite|rephrase|paraphrase|polish|reword) (?:this|that|"
    r"it)\b[^.?!:\n]{0,60}[.?!]?\s*\Z"
    r"|\b(?:that|this)(?:['’]s| is| was) my character\b"
    r"|^(?:(?:kind|best|warm) regards|(?:yours )?sincerely|yours faithfully),?[ \t]*\n"
)
_SPEAKER = lazy_regex(r"^(?:\[[^\]\n]{1,30}\] ?)?([A-Z][\w .]{0,20}): ", re.MULTILINE)
_ROLE_PLAY = Phrases(
    r"\b(?:let['’]?s|let us|we['’]ll|(?:can|shall) we|want to|time to) (?:do |start |play )?(?:an? |"
    r"some )?(?:role[- ]?play|pretend)"
    r"|(?:^|[.!?,] )(?:please |now |just )?(?:pretend|role[- ]?play)\b|\byou(?: to)? (?:pretend|role[- ]?play)\b"
    r"|\b(?:stay|remain|staying) in character\b|\b(?:in|for) this (?:story|role[- ]?play|scene|campaign|"
    r"adventure|game),? (?:i|you|my)\b"
    r"|\b(?:i['’]ll|i will) (?:play|be) (?:the (?:role|part) of|an? \w+ named)|(?:^|[.!?] |\byou(?: to|"
    r" will)? )play the (?:role|part) of\b"
    r"|\byou(?:['’]re| are|['’]ll be| will be) (?:the|my|our) (?:dungeon master|game master|dm|narrator)\b"
    r"|\byou(?:['’]ll| will)? (?:be|play) [^.?!\n]{1,40} and i(?:['’]ll| will)? (?:be|play)\b"
    r"|\bi(?:['’]m| am) [^.?!\n]{1,40} in this (?:story|role[- ]?play|scene|campaign|adventure|game)\b"
    r"|\bplay a game (?:where|in which) (?:you|i)\b"
    r"|\bjuego de rol\b|\bfinge que\b|\bjeu de rôle\b|\brollenspiel\b|\brollenspel\b|角色扮演|假装|扮演"
)
_SUPPOSITION = Phrases(
    r"(?:^|[.!?,] )(?:(?:now|ok|okay|so|just|please) )?(?:imagine|suppose|supposing|hypothetically|what if|"
    r"let['’]?s (?:say|imagine|suppose|assume)|say (?:that )?i\b|assume (?:that )?i\b|act as\b|you are now\b|"
    r"for the sake of argument)"
    r"|\b(?:want|like|need) you to act as\b|\b(?:in|as) an? hypothetical\b|\bthought experiment\b"
    r"|\b(?:write|written|speak|answer)\b[^.?!\n]{0,60}\b(?:first person|in the voice of|point of view of|"
    r"as if you)\b"
    r"|\bimagina que\b|\bsupongamos\b|\bstell dir vor\b|\bstel dat\b|假设|假如"
)
_SENTENCE = lazy_regex(
    r"[^\s\0](?:[^.!?。！？\n\0]|(?<=\b[A-Z])\.|(?<=\b(?:Dr|Mr|Ms|St|vs))\.|(?<=\bMrs)\.|(?<=\b(?:e\.g|i\.e))\."
    r"|[.!?](?=[^\s.!?\0]))*[.!?。！？]*"
)
_FILLER = _pattern(
    r"(?:(?:[-*•]|\d+[.)])\s+|(?:and|but|so|also|oh|btw|fyi|by the way|anyway)\b[,:]?\s+"
    r"|(?:well|ok|okay|yes|yeah|no|hi|hey|hello|thanks|thank you|great|sure|actually|honestly|plus|"
    r"for context|for the record|for what it['’]s worth|just so you know|speaking of \w+(?: \w+)?|"
    r"on (?:a|an|another|that) (?:\w+ )?note|that said|however|though|ps|note|reminder|update|(?:big|good|"
    r"quick) (?:news|update))"
    r"\s?[,:-]\s+)*"
)
_ASKING = (
    r"(?:(?:what|how|where|which|who|why|when)(?:['’]s| \w+)? (?:is|are|do|does|can|could|should|would|"
    r"will)\b|(?:what|where|how)['’]s\b|(?:what|which|how) \w+ \w+ (?:do|can|should) (?:i|we)\b|"
    r"(?:can|could|would|will|do) you\b|(?:can|could|should|do|shall) (?:i|we)\b|(?:is|are) (?:there|it|that|this)\b|"
    r"(?:does|will|would) (?:it|that|this)\b[^.!]{0,80}\?|"
    r"any (?:\w+ )?(?:ideas?|tips?|suggestions?|advice|recommendations?|thoughts)\b|any [\w ]{1,40}\?|"
    r"(?:please )?(?:give|help|tell|show|find) me\b|(?:suggest|recommend) (?:an?|some)\w*\b)"
)
_JOINT = _pattern(
    rf"(?:(?:[,;:]| [-–]|\s?—)\s*(?:(?:so|and|but) )?| (?:so|and|but) )(?=(?P<request>{_ASKING}))"
    r"|;\s+|(?:,? (?:and|but)|, (?:so|though|although|plus))(?: also| now)? "
    r"(?=i\b|we\b|my (?:[\w'’]+ ){1,3}(?:is|are|was|has|have|lives|works)\b)"
    r"| (?=(?P<unmarked>(?:what|how|where|which)(?: \w+)? (?:can|should|do) (?:i|we)|(?:can|could) you)\b)"
    r"|, (?=(?:by the way|btw),? )"
    r"|，(?=请|你能|能不能|有什么|帮我)"
)
_CONDITION = _pattern(
    r"(?:when|whenever|if|any ?time|every time|each time|from now on|going forward|in (?:the )?future)\b"
)
_QUESTION = _pattern(
    rf"{_ASKING}|(?:how|where|which|who|why|is|are|am i|does|did|should|have you)\b|what (?!i )|¿"
)
_REASON = _pattern(
    r"(?:,? (?:since|because|given that|as|considering(?: that)?|seeing as|now that)|,| [-–—]) (?=i(?:['’]\w+)? |my )"
)


def starts_role_play(text: str) -> bool:
    """Whether a message opens a role-play, in which the chat's later messages may be a character's words."""
    return _ROLE_PLAY.search(text[:MAX_CHARACTERS]) is not None


def is_question(clause: str) -> bool:
    """Whether a clause asks something. "I'm vegan, remember?" does not."""
    if clause.endswith(("?", "？", "吗", "呢")):
        return re.match(r"(?:i|my|we)\b.*,", clause, re.IGNORECASE) is None
    return _QUESTION.match(clause) is not None and not re.match(
        r"(?:please )?(?:give|tell|show) me", clause, re.IGNORECASE
    )


def own_clauses(text: str) -> list[Clause]:
    """The clauses, in order, in which the writer may be saying something of themselves."""
    own = _own_words(text[:MAX_CHARACTERS])
    clauses = []
    for sentence in _SENTENCE.finditer(own):
        if sentence.end() < MAX_CHARACTERS and not _touches_blank(own, *sentence.span()):
            previous = None
            for start, stop in _split(own, *sentence.span()):
                if 3 < stop - start <= MAX_CLAUSE:
                    clauses.append(Clause(start, stop, previous))
                previous = start
    return clauses


def _own_words(text: str) -> str:
    """The text, with whatever is not the person's own blanked or cut off."""
    text = _NOT_OWN.sub(lambda found: "\n" * len(found[0]), text)
    text = _QUOTATION.sub(_blank_speech, text)
    if before := _PASTE_PRECEDES.search(text):
        text = "\n" * before.end() + text[before.end() :]
    speakers = list(_SPEAKER.finditer(text))
    if len({speaker[1] for speaker in speakers}) < len(speakers):  # A name that recurs marks a transcript.
        text = text[: speakers[0].start()]
    for cue in (_PASTE_FOLLOWS, _ROLE_PLAY, _SUPPOSITION):
        if found := cue.search(text):
            # The sentence that holds the cue goes too. A cue may begin with the mark that ends the one before.
            text = text[: max(text.rfind(mark, 0, found.start() + 1) for mark in ".!?。！？\n") + 1]
    return text


def _blank_speech(quotation: re.Match[str]) -> str:
    """Keeps a short quotation, such as a title or a word to avoid, as part of its sentence."""
    quoted = quotation[0]
    is_speech = (
        quoted.count(" ") > 5 or (quoted.count(" ") > 1 and _FIRST_PERSON.search(quoted)) or "我" in quoted
    )
    if not is_speech:
        return quoted
    return _BLANK * (len(quoted) - 1) + ("\n" if quoted[-2] in ".!?。" else _BLANK)


def _touches_blank(text: str, start: int, stop: int) -> bool:
    """Whether a sentence runs into a quotation or out of one, and so is incomplete."""
    return text[stop : stop + 1] == _BLANK or text[max(start - 2, 0) : start].rstrip(" ").endswith(_BLANK)


def _split(text: str, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Cuts a sentence where a request or another statement begins."""
    start = _after_filler(text, start, stop)
    # What follows a condition is not true without it, and what follows the start of a question is part of it.
    if _CONDITION.match(text, start, stop) or _QUESTION.match(text, start, stop):
        yield _without_question(text, start, stop)
        return
    for joint in _JOINT.finditer(text, start, stop):
        # "My wife and I" is one subject, so a clause needs three words before it can end at "and".
        spaces = text.count(" ", start, joint.start())
        if joint.start() > start and (spaces > 1 or not joint[0].startswith(" and") or text[start] in "Ii"):
            yield _without_question(text, start, joint.start())
            start = _after_filler(text, joint.end(), stop)
            if joint["request"] or joint["unmarked"]:
                break
    yield _without_question(text, start, stop)


def _after_filler(text: str, start: int, stop: int) -> int:
    filler = _FILLER.match(text, start, stop)
    return filler.end() if filler else start


def _without_question(text: str, start: int, stop: int) -> tuple[int, int]:
    """Of "What can I cook, given that I'm vegan?", only the reason."""
    if _QUESTION.match(text, start, stop) and (reason := _REASON.search(text, start, stop)):
        return reason.end(), start + len(text[start:stop].rstrip("? "))
    return start, start + len(text[start:stop].rstrip())
