import base64
import inspect
import json
import random
import string
import unicodedata
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.prompt.providers import true_tokens
from wellkept._messages.tokens import clip, estimate_tokens

RANDOM = random.Random(7)
ROWS = [
    {"order_id": RANDOM.randrange(10**7), "price": RANDOM.random(), "status": "shipped"} for _ in range(40)
]

USUAL = {
    "prose": "We took the early train to the coast, and it rained until the afternoon. Nobody minded much. "
    "After lunch my sister found a bookshop near the harbour, where we stayed for nearly two hours. "
    "I'm hoping to go back in spring, if the tickets aren't too expensive. Could you check the timetable?",
    "code": inspect.getsource(random.Random),
    "code that was not fitted on": inspect.getsource(pytest.MonkeyPatch),
    "json": json.dumps(ROWS),
    "indented json": json.dumps(ROWS, indent=2),
    "hex": RANDOM.randbytes(500).hex(),
    "uuids": " ".join(str(uuid.UUID(int=RANDOM.getrandbits(128))) for _ in range(30)),
}
OTHER = {
    "base64": base64.b64encode(RANDOM.randbytes(900)).decode(),
    "letters": "".join(RANDOM.choices(string.ascii_lowercase, k=900)),
    "marks": "".join(RANDOM.choices(string.punctuation, k=900)),
    "emoji": "".join(chr(RANDOM.randrange(0x1F300, 0x1F650)) for _ in range(200)),
    "rare characters": "".join(chr(RANDOM.randrange(0x4E00, 0x9FA0)) for _ in range(300)),
    "chinese": "我下周去成都出差，想顺便看看熊猫。请帮我订一家离地铁站近的酒店，价格不要太贵。",
    "japanese": "猫の名前はモチです。毎朝六時に起こされるので、目覚まし時計は要りません。",
    "korean": "다음 주에 부산으로 출장을 갑니다. 역에서 가까운 호텔을 예약해 주세요.",
    "thai": "สัปดาห์หน้าฉันจะไปเชียงใหม่ ช่วยจองโรงแรมใกล้สถานีรถไฟให้หน่อย",
    "russian": "На следующей неделе я еду в Казань. Забронируй гостиницу недалеко от вокзала.",
    "arabic": "سأسافر إلى عمان الأسبوع القادم. احجز لي فندقا قريبا من المحطة.",
    "hindi": "मैं अगले हफ़्ते जयपुर जा रहा हूँ। स्टेशन के पास एक होटल बुक कर दीजिए।",
    "finnish": "Matkustan ensi viikolla Ouluun. Varaisitko hotellihuoneen rautatieaseman läheltä?",
}


@pytest.mark.parametrize("kind", USUAL | OTHER)
def test_the_estimate_errs_high_but_not_far(kind):
    text = (USUAL | OTHER)[kind]
    assert 1 <= estimate_tokens(text) / true_tokens(text) <= (1.15 if kind in USUAL else 2.2)


ODD = {
    "greek capitals": "ΤΗΝ ΕΠΟΜΕΝΗ ΕΒΔΟΜΑΔΑ ΤΑΞΙΔΕΥΩ ΣΤΗ ΘΕΣΣΑΛΟΝΙΚΗ. ΚΛΕΙΣΕ ΜΟΥ ΕΝΑ ΔΩΜΑΤΙΟ.",
    "russian capitals": OTHER["russian"].upper(),
    "finnish capitals": OTHER["finnish"].upper(),
    "pointed hebrew": "בְּרֵאשִׁית בָּרָא אֱלֹהִים אֵת הַשָּׁמַיִם וְאֵת הָאָרֶץ",
    "vowelled arabic": "ذَهَبَ الْوَلَدُ إِلَى الْمَدْرَسَةِ فِي الصَّبَاحِ الْبَاكِرِ",
    "decomposed": unicodedata.normalize("NFD", OTHER["korean"] + "Tiếng Việt rất đẹp"),
    "stacked accents": "".join(each + "\u0301\u0316\u0352" for each in "stacked"),
    "joined emoji": "👨‍👩‍👧‍👦🏳️‍🌈🇧🇪👍🏽",
    "swahili": "Habari za asubuhi rafiki yangu, ninataka kwenda sokoni kununua matunda na mboga kesho.",
    "dna": "".join(RANDOM.choices("acgt", k=60)),
    "birds": "wren tern smew coot ruff skua twite serin pipit crake grebe scaup chough dunlin whimbrel godwit",
    "plants": "quercus robur, fagus sylvatica, alnus glutinosa, sorbus aucuparia, corylus avellana, urtica dioica",
    "rare words": "obstreperous pusillanimous lugubrious obsequious truculent querulous taciturn inchoate jejune",
    "drugs": "Take the lisinopril, metformin and amlodipine with food, and the sertraline or trazodone at night.",
    "tabs": "\t" * 2000,
    "a long rule": "=" * 2000,
    "blank lines": "".join(random.Random(0).choices(" \n", k=200)),
    "a held key": "g" * 60,
    "digits": " ".join(RANDOM.choices(string.digits, k=60)),
    "white space": "".join(RANDOM.choices(" \t\r\n\xa0\u2003\u3000", k=60)),
}


@pytest.mark.parametrize("kind", ODD)
def test_the_estimate_is_not_below_the_true_size_of_odd_text(kind):
    for text in (ODD[kind], f"{ODD[kind]} " * 20):
        assert estimate_tokens(text) >= true_tokens(text)


def test_the_estimate_is_not_below_the_true_size_in_any_part_of_unicode():
    dice = random.Random(1)
    for start in [*range(0x80, 0xD800, 64), *range(0xE000, 0x32000, 128)]:
        text = "".join(dice.choices([*map(chr, range(start, start + 64)), *" " * dice.randrange(20)], k=80))
        assert estimate_tokens(text) >= true_tokens(text), hex(start)


@given(
    st.text(st.characters(exclude_categories=()), max_size=300),
    st.integers(0, 200),
    st.sampled_from([len, estimate_tokens]),
)
def test_clipped_text_fits_and_is_a_marked_start_of_the_whole(text, tokens, count):
    clipped = clip(text, tokens, count)
    assert count(clipped) <= tokens
    if count(text) <= tokens:
        assert clipped == text
    elif clipped:
        start, mark = clipped.rsplit("\n", 1)
        assert text.startswith(start)
        assert "clipped" in mark
