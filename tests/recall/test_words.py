import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.recall.toys import Toy, said, texts
from wellkept import Memory


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("We were painting the fences", "painted fence"),
        ("I bought a kettle", "buy"),
        ("Noor's locker is 418", "noor"),
        ("Lunch at the Café Größe", "cafe grosse"),
        ("ＦＵＬＬ width", "full"),
        ("set max_retries to 3", "retries"),
        ("call getUserName first", "user name"),
        ("call get_user_name first", "getUserName"),
        ("the HTTPServer is down", "server"),
        ("I like FastAPI", "fastapi"),
        ("Je bois du thé", "THE\u0301"),
        ("We moved to the US in spring", "US"),
        ("IT support reset it", "Did I ring IT?"),
        ("I had lunch with Will", "Who is Will?"),
        ("我下周去成都出差", "成都"),
        ("猫の名前はモチです", "猫"),
        ("猫の名前はモチです", "モチ"),
        ("我用Python写代码", "python"),
        ("저는 서울에서 살아요", "서울"),
        ("ฉันชอบกินข้าวผัดมาก", "ข้าวผัด"),
        ("मुझे किताबें पसंद हैं", "किताबें"),
        ("Я живу в Казани", "казани"),
        ("my favourite is 🦊", "🦊"),
        ("before\x00after \ud800 walrus", "\udfff walrus\x00"),
    ],
)
def test_a_text_is_found_by_its_words_in_any_script_or_spelling(ada, text, query):
    for other in (
        "Nothing to see",
        "今天天气很好",
        "これはペンです",
        "오늘 날씨",
        "วันนี้ฝนตก",
        "कल बारिश होगी",
    ):
        ada.remember(other)
    ada.remember(text)
    assert texts(ada.recall(query)) == [text]


@pytest.mark.parametrize("query", ["zeppelin", "what is the", "?!", "", "  \n"])
def test_a_query_that_matches_no_word_finds_nothing(ada, query):
    ada.chat("c").append([said("What is the time?"), said("It is noon!")])
    assert ada.recall(query) == []


def test_a_speaker_whose_name_is_a_stop_word_is_named_only_by_the_name(ada):
    ada.chat("c").append(
        [{"role": "user", "name": name, "content": "I cook paella"} for name in ("Bo", "Will")]
    )
    assert ada.recall("What does Will cook?")[0].speaker == "Will"
    assert not any("speaker" in hit.why for hit in ada.recall("Will you cook what we will eat?"))


def test_a_contraction_is_not_taken_for_another_word(ada):
    ada.remember("I won't go, and I don't mind")
    assert ada.recall("win") == ada.recall("Don") == []


@given(st.text(st.characters(exclude_categories=()), min_size=1, max_size=1500), st.booleans())
def test_any_string_can_be_searched_and_searched_for(text, embeds):
    with Memory("memory://", embedder=Toy(dimensions=8) if embeds else None, background=False) as memory:
        ada = memory.user("ada")
        ada.chat("c").append(said(f"walrus {text}"))
        (hit,) = ada.recall(f"walrus {text}")
        assert hit.passage in hit.text == f"walrus {text}"


def test_a_long_message_is_found_by_its_last_passage_and_shows_it(ada):
    filler = "".join(f"Line {number} of a dull report about quarterly figures.\n" for number in range(20_000))
    ada.chat("a").append(said("The report is due soon"))
    ada.chat("b").append(said(filler + "The spare key is under the gnome."))
    ada.flush()
    hit = ada.recall("report: spare key")[0]
    assert hit.chat == "b"
    assert hit.passage.endswith("The spare key is under the gnome.")
    assert len(hit.passage) <= 700


@pytest.mark.parametrize("unit", ["a", "1 ", "\u0301", "猫", "last ", "may 1 ", "you ", "n't"])
def test_a_huge_repetitive_query_is_answered(ada, unit):
    ada.remember("A walrus")
    assert texts(ada.recall(unit * (2**22 // len(unit)) + " walrus")) == ["A walrus"]


def test_a_query_of_many_words_keeps_those_that_the_space_holds(ada):
    ada.remember("A walrus")
    assert texts(ada.recall(" ".join(f"w{number}" for number in range(200)) + " walrus")) == ["A walrus"]
