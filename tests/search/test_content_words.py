"""The default model embeds only the content words of a longer passage."""

import pytest

from tests.search.toys import Toy, said
from wellkept._search.embedding import DEFAULT_MODEL_NAME

LONG = (
    "I don't think that we will be in the US before May, so it is not worth it to book the C++ course (v1.2)."
)
SHORT = "I will be in the garden."


class Listening(Toy):
    def __init__(self, name):
        super().__init__()
        self.name, self.heard = name, []

    def __call__(self, texts):
        self.heard += texts
        return super().__call__(texts)


@pytest.mark.parametrize(
    ("name", "embedded"),
    [(DEFAULT_MODEL_NAME, "don't think US May not worth book C++ course v1.2"), ("another model", LONG)],
)
def test_only_the_default_model_is_spared_stop_words(open_memory, name, embedded):
    embedder = Listening(name)
    ada = open_memory("memory://", embedder=embedder).user("ada")
    only_stop_words = "it is what it is " * 10
    ada.chat("a").append([said(text, role="assistant") for text in (LONG, SHORT, only_stop_words)])
    ada.flush()
    assert embedder.heard[-3:] == [embedded, SHORT, only_stop_words]
    assert ada.recall(LONG)[0].text == embedder.heard[-1] == LONG
