"""Prints precision and recall on the messages and pairs in `held_out/`, which nothing is fitted or tuned on.

python training/statements/evaluate.py
"""

import re
from pathlib import Path
from typing import NamedTuple

from wellkept._learning.statements import find_statements, replaces
from wellkept._learning.statements.finding import THRESHOLD
from wellkept.embedders import DEFAULT_MODEL, OnnxEmbedder

HELD_OUT = Path(__file__).parent / "held_out"


class Counts(NamedTuple):
    right: int
    chosen: int
    found: int
    wanted: int

    @property
    def precision(self):
        return self.right / self.chosen

    @property
    def recall(self):
        return self.found / self.wanted

    def __str__(self):
        return (
            f"precision {self.precision:.1%} ({self.right}/{self.chosen}), "
            f"recall {self.recall:.1%} ({self.found}/{self.wanted})"
        )


def read_messages(name):
    """Each message, and the offsets of its statements, which the file marks as `{category|words}`."""
    for line in (HELD_OUT / name).read_text(encoding="utf-8").splitlines():
        text, spans = "", []
        for place, piece in enumerate(re.split(r"\{\w+\|(.*?)\}", line.replace("\\n", "\n"))):
            if place % 2:
                spans.append((len(text), len(text) + len(piece)))
            text += piece
        yield text, spans


def score_statements(name, embed):
    """A statement matches a marked one if it covers at least half of it."""
    texts, marked = zip(*read_messages(name), strict=True)
    right = chosen = found = 0
    for spans, every in zip(marked, find_statements(texts, embed), strict=True):
        statements = [one for one in every if one.confidence >= THRESHOLD]
        matches = [
            (one, (start, stop))
            for one in statements
            for start, stop in spans
            if 2 * (min(stop, one.stop) - max(start, one.start)) >= stop - start
        ]
        chosen += len(statements)
        right += len({one for one, _ in matches})
        found += len({span for _, span in matches})
    return Counts(right, chosen, found, sum(map(len, marked)))


def score_changes(embed):
    """From the messages on, so a statement that is not found counts as a change that was missed."""
    right = chosen = wanted = 0
    for line in (HELD_OUT / "pairs.txt").read_text(encoding="utf-8").splitlines():
        label, earlier, later = line.split(" | ")
        olds, news = find_statements([earlier, later], embed)
        replaced = any(
            replaces(later[new.start : new.stop], new, earlier[old.start : old.stop], old)
            for new in news
            for old in olds
            if old.confidence >= THRESHOLD
        )
        chosen += replaced
        wanted += label == "replaces"
        right += replaced and label == "replaces"
    return Counts(right, chosen, right, wanted)


if __name__ == "__main__":
    for name, embed in (("words alone", None), ("with the embedder", OnnxEmbedder(DEFAULT_MODEL))):
        print(name)
        print("  English statements:", score_statements("messages.txt", embed))
        print("  other languages:   ", score_statements("other_languages.txt", embed))
        print("  changes:           ", score_changes(embed))
