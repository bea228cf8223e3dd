"""Makes the token estimate's filter of the ASCII pieces that o200k_base keeps whole, and fits its weights for the rest.

    python -m benchmarks.token_splits longmemeval_s_dev.json.gz

The text is LongMemEval's chats (Wu et al., ICLR 2025; MIT), Python's standard library, every second language of the
system's gettext catalogues, and random strings. Only a weight for each pair and triple of characters is kept.
"""

import argparse
import gzip
import json
import random
import sysconfig
from collections import Counter
from pathlib import Path
from zlib import crc32

import numpy as np

from benchmarks.tokens import ALPHABETS, translations, true_tokens, vocabulary
from wellkept._messages.tokens import (
    EDGE,
    FILTER_BYTES,
    FILTER_FILE,
    FILTER_MASKS,
    KIND,
    KIND_COUNT,
    PIECE,
    SPLITS_FILE,
    WEIGHT_ZERO,
    WEIGHTS_PER_TOKEN,
    ngrams,
)

PAIRS = (EDGE + 1) ** 2
TRIPLES = KIND_COUNT**3
ROUNDS = 150
UNSEEN_WEIGHT = 0.3
"""What a pair or a triple weighs until the text shows otherwise."""
PRIOR_PIECES = 0.5
FREQUENCY_POWER = 0.3
"""A piece counts as its frequency to this power, since other text has other frequent words."""


def whole_pieces() -> bytes:
    """The Bloom filter."""
    bits = bytearray(FILTER_BYTES)
    for word in filter(PIECE.fullmatch, vocabulary()):
        mask, place = divmod(crc32(word.encode()), FILTER_BYTES)
        bits[place] |= FILTER_MASKS[mask % len(FILTER_MASKS)]
    return bytes(bits)


def piece_counts(longmemeval: Path) -> Counter[str]:
    """How often each piece of more than one token occurs."""
    dice = random.Random(0)
    questions = json.loads(gzip.decompress(longmemeval.read_bytes()))
    chats = {turn["content"] for each in questions for chat in each["haystack_sessions"] for turn in chat}
    code = [path.read_text("utf-8") for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))]
    foreign = [text for texts in list(translations(dice, 100).values())[::2] for text in texts]
    noise = ["".join(dice.choices(alphabet, k=8000)) for alphabet in ALPHABETS.values()]
    short_noise = [text[start : start + 8] for text in noise for start in range(0, len(text), 8)]
    counts: Counter[str] = Counter()
    for text in (*sorted(chats)[::3], *code, *foreign, *map(str.upper, foreign[::16]), *short_noise):
        counts.update(PIECE.findall(text))
    return Counter({piece: count for piece, count in counts.items() if true_tokens(piece) > 1})


def features(piece: str) -> list[int]:
    """The places of the piece's pairs and triples among the weights."""
    found = ngrams([piece])
    return [*found["pairs"], *(PAIRS + triple for triple in found["triples"])]


def fit(counts: Counter[str]) -> np.ndarray:
    """Poisson regression with weights that add up and are never negative, by expectation maximisation."""
    rows, columns = np.array(
        [(row, column) for row, piece in enumerate(counts) for column in features(piece)]
    ).T
    splits = np.array([true_tokens(piece) - 2 for piece in counts])
    frequency = np.array(list(counts.values())) ** FREQUENCY_POWER
    seen = np.bincount(columns, frequency[rows], PAIRS + TRIPLES)
    weights = np.full(PAIRS + TRIPLES, UNSEEN_WEIGHT)
    for _ in range(ROUNDS):
        errors = frequency * splits / np.bincount(rows, weights[columns])
        blamed = weights * np.bincount(columns, errors[rows], len(weights))
        weights = (blamed + PRIOR_PIECES * UNSEEN_WEIGHT) / (seen + PRIOR_PIECES)
    # A triple with an edge in its middle spans two pieces, and splits neither.
    weights[PAIRS:].reshape((KIND_COUNT,) * 3)[:, KIND[EDGE], :] = 0
    weights[PAIRS - 1] = 0  # Two edges, as in a text with no pieces.
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("longmemeval", type=Path)
    weights = fit(piece_counts(parser.parse_args().longmemeval))
    codes = np.minimum(WEIGHT_ZERO + np.rint(weights * WEIGHTS_PER_TOKEN), ord("~")).astype(np.uint8)
    table = {"pairs": codes[:PAIRS].tobytes().decode(), "triples": codes[PAIRS:].tobytes().decode()}
    SPLITS_FILE.write_text(json.dumps(table, separators=(",", ":")) + "\n")
    FILTER_FILE.write_bytes(whole_pieces())


if __name__ == "__main__":
    main()
