"""Fits the statement classifier to the sentences in `sentences/`, and writes its weights into the package.

python training/statements/train.py             # fit and write
python training/statements/train.py --folds 5   # cross-validate, and write nothing
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

from wellkept._learning.statements import finding, model
from wellkept._learning.statements.model import CATEGORIES, TOPICS, WEIGHT_STEP, StatementModel
from wellkept._learning.statements.words import features
from wellkept.embedders import DEFAULT_MODEL, OnnxEmbedder

SEED = 0
OUTPUTS = len(CATEGORIES) + len(TOPICS)
MIN_COUNT = 2  # A feature of a single sentence is not kept.
HIDDEN = 96


def read_sentences(folder):
    """Each sentence, with the category and topic of the last `[category topic]` line above it."""
    labelled = {}
    for path in sorted(folder.glob("*.txt")):
        for line in filter(None, path.read_text(encoding="utf-8").splitlines()):
            if line.startswith("["):
                category, _, topic = line.strip("[]").partition(" ")
            else:
                labelled[line] = CATEGORIES.index(category), TOPICS.index(topic or "other")
    return list(labelled), np.array(list(labelled.values()))


def score_gradient(scores, labels):
    """The gradient of the mean cross-entropy. A sentence that is not lasting has no topic to learn."""
    heads = []
    for head, wanted in zip(np.split(scores, [len(CATEGORIES)], axis=1), labels.T, strict=True):
        chances = np.exp(head - head.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        chances[np.arange(len(wanted)), wanted] -= 1
        heads.append(chances)
    heads[1][labels[:, 0] == 0] = 0
    return np.hstack(heads) / len(labels)


def descend(weights, gradients, steps, rate):
    """Adam, in place, with a rate that falls to zero."""
    means, squares = ([np.zeros_like(array) for array in weights] for _ in range(2))
    for step in range(1, steps + 1):
        for array, gradient, mean, square in zip(weights, gradients(), means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-7)
            array -= rate * (1 - step / steps) * direction


def fit_words(texts, labels):
    """Logistic regression with an L2 penalty. Returns the features, their weights and the bias."""
    found = [sorted(features(text)) for text in texts]
    counts = Counter(feature for row in found for feature in row)
    names = sorted(name for name, count in counts.items() if count >= MIN_COUNT)
    index = {name: number for number, name in enumerate(names)}
    rows, columns = np.array(
        [(row, index[f]) for row, some in enumerate(found) for f in some if f in index]
    ).T
    values = np.array([model.feature_value(len(some)) for some in found])[:, None]
    weights, bias = np.zeros((OUTPUTS, len(names)), np.float32), np.zeros(OUTPUTS, np.float32)
    # A class of words is trusted more than one word, since more sentences bear on it.
    penalty = np.array([0.3 if name.startswith("<") and " " not in name else 1.2 for name in names])

    def gradients():
        scores = np.array([np.bincount(rows, output[columns], len(texts)) for output in weights]).T
        errors = score_gradient(scores * values + bias, labels)
        by_output = (errors * values).T.copy()
        spread = np.array([np.bincount(columns, output[rows], len(names)) for output in by_output])
        return spread + penalty / len(texts) * weights, errors.sum(axis=0)

    descend([weights, bias], gradients, steps=100, rate=0.12)
    return names, weights.T, bias


def fit_embeddings(vectors, labels):
    """A network with one hidden layer, fitted with dropout."""
    random = np.random.default_rng(SEED)
    scale = np.float32(vectors.shape[1] ** 0.5)  # Brings each input to about unit variance.
    first = random.normal(0, 0.05, (vectors.shape[1], HIDDEN)).astype(np.float32)
    second = random.normal(0, 0.05, (HIDDEN, OUTPUTS)).astype(np.float32)
    first_bias, second_bias = np.zeros(HIDDEN, np.float32), np.zeros(OUTPUTS, np.float32)

    def gradients():
        batch = random.integers(len(vectors), size=128)
        inputs = vectors[batch] * scale * (random.random((128, len(first)), np.float32) > 0.25) / 0.75
        hidden = np.maximum(inputs @ first + first_bias, 0)
        hidden *= (random.random(hidden.shape, np.float32) > 0.5) * 2
        errors = score_gradient(hidden @ second + second_bias, labels[batch])
        back = errors @ second.T * (hidden > 0) * 2
        return inputs.T @ back + 3e-3 * first, back.sum(0), hidden.T @ errors + 3e-3 * second, errors.sum(0)

    descend([first, first_bias, second, second_bias], gradients, steps=2500, rate=0.003)
    return first * scale, first_bias, second, second_bias


def fit(texts, vectors, labels):
    names, weights, bias = fit_words(texts, labels)
    rows = {name: row for row, name in enumerate(names)}
    return StatementModel(rows, weights, bias, *fit_embeddings(vectors, labels))


def save(fitted, path):
    arrays = {name: array.astype(np.float16) for name, array in vars(fitted).items() if name != "rows"}
    arrays["word_weights"] = np.round(fitted.word_weights / WEIGHT_STEP).clip(-127, 127).astype(np.int8)
    np.savez_compressed(path, features=np.frombuffer("\n".join(fitted.rows).encode(), np.uint8), **arrays)


def cross_validate(texts, vectors, labels, folds):
    fold_of = np.random.default_rng(SEED).permutation(len(texts)) % folds
    by_words, by_both = np.zeros((2, len(texts), OUTPUTS), np.float32)
    for fold in range(folds):
        train, test = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
        fitted = fit([texts[row] for row in train], vectors[train], labels[train])
        by_words[test] = [fitted.word_scores(texts[row]) for row in test]
        by_both[test] = fitted.with_embedding(by_words[test], vectors[test])
    lasting = labels[:, 0] > 0
    for name, scores in (("words", by_words), ("words and embedder", by_both)):
        chances = np.array([model.chance_of_lasting(row) for row in scores])
        topics = (scores[:, len(CATEGORIES) :].argmax(axis=1) == labels[:, 1])[lasting].mean()
        print(f"{name}: right topic {topics:.3f}")
        for least in sorted({finding.WORTH_EMBEDDING, 0.5, finding.THRESHOLD, 0.8}):
            chosen = chances >= least
            print(
                f"  at {least}: precision {lasting[chosen].mean():.3f}, recall {chosen[lasting].mean():.3f}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folds", type=int, help="cross-validate with this many folds")
    folds = parser.parse_args().folds
    texts, labels = read_sentences(Path(__file__).parent / "sentences")
    print(len(texts), "sentences:", dict(zip(CATEGORIES, np.bincount(labels[:, 0]).tolist(), strict=True)))
    vectors = OnnxEmbedder(DEFAULT_MODEL, threads=1)(texts)
    if folds:
        cross_validate(texts, vectors, labels, folds)
    else:
        save(fit(texts, vectors, labels), Path(model.__file__).with_name("weights.npz"))


if __name__ == "__main__":
    main()
