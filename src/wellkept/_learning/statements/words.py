"""Turns a sentence into words, and into the features that the classifier weighs."""

import re
from itertools import pairwise

from wellkept._base.patterns import lazy_regex

_WORD = re.compile(
    r"[\u3040-\u30ff\u3400-\u9fff]|\d+|[^\W\d_\u3040-\u30ff\u3400-\u9fff]+(?:'[a-z]+)?[+#]*|[?,]"
)
_IRREGULAR = {
    "can't": "can not", "cant": "can not", "cannot": "can not", "won't": "will not", "dont": "do not",
    "doesnt": "does not", "didnt": "did not", "im": "i am", "ive": "i have", "let's": "let us", "it's": "it is",
    "that's": "that is", "what's": "what is", "he's": "he is", "she's": "she is", "there's": "there is",
    "name's": "name is", "where's": "where is", "when's": "when is", "who's": "who is", "u": "you",
    "pls": "please", "plz": "please", "favourite": "favorite",
}  # fmt: skip
_ENDINGS = {"n't": "not", "'m": "am", "'ve": "have", "'re": "are", "'ll": "will", "'d": "would", "'s": "'s"}

# Words that play the same part in a sentence. What is learned of one then holds for the rest of its class.
_CLASSES = {
    "like": "love loves like likes enjoy enjoys adore prefer prefers favor favour value appreciate cherish relish "
    "prioritize prioritise gravitate thrive swear",
    "dislike": "hate hates dislike dislikes detest loathe despise avoid avoids refuse boycott dread shun resent",
    "keen": "fan lover enthusiast buff addict junkie nerd geek keen fond passionate obsessed partial avid devoted "
    "sucker hooked drawn favorite preference preferences passion",
    "averse": "aversion averse distaste opposed allergic uncomfortable terrified afraid scared phobia fear wary "
    "boring tedious unappealing distracting annoying overwhelming stressful unbearable frustrating gross",
    "habit": "usually always never typically generally normally tend rarely seldom regularly mostly exclusively "
    "strictly habitually often every whenever daily weekly",
    "strongly": "really strongly absolutely totally genuinely truly definitely deeply highly particularly much",
    "passing": "today tonight yesterday tomorrow moment earlier currently lately recently",
    "planning": "thinking planning considering wondering hoping trying looking going curious debating wanting",
    "spouse": "wife husband partner girlfriend boyfriend fiance fiancee fiancé fiancée spouse",
    "kin": "son daughter kid kids "
    "child children baby toddler twins mother father mum mom dad parents sister brother grandmother grandfather "
    "grandma grandpa grandson granddaughter grandchildren aunt uncle cousin niece nephew sons daughters",
    "other": "friend friends colleague coworker neighbour neighbor client customer roommate flatmate character",
    "pet": "dog dogs cat cats puppy kitten rabbit rabbits parrot hamster horse tortoise labrador retriever beagle "
    "terrier poodle spaniel collie greyhound husky corgi budgie gecko ferret chickens",
    "illness": "diabetes diabetic asthma asthmatic epilepsy epileptic arthritis migraine migraines eczema psoriasis "
    "adhd autism autistic dyslexia dyslexic ocd ptsd bipolar depression ibs crohn colitis celiac coeliac cancer "
    "hypertension cholesterol anemia anaemia anemic insomnia apnea apnoea gout lupus fibromyalgia endometriosis "
    "pcos copd gerd reflux osteoporosis sciatica scoliosis tinnitus vertigo glaucoma hypothyroidism pregnant "
    "disorder syndrome disease chronic diagnosed condition disability impairment wheelchair deaf blind pacemaker",
    "allergy": "allergy allergies intolerant intolerance anaphylaxis anaphylactic epipen sensitivity hives",
    "drug": "warfarin metformin insulin statin statins lisinopril sertraline levothyroxine ibuprofen aspirin lithium "
    "prednisone antidepressants thinners medication medications meds tablets pills inhaler prescribed mg dose "
    "adderall ritalin prozac zoloft lexapro ozempic eliquis omeprazole gabapentin blockers steroids",
    "diet": "vegan vegetarian pescatarian pescetarian keto paleo halal kosher carnivore flexitarian veggie",
    "trade": "nurse teacher engineer developer programmer doctor lawyer accountant designer manager analyst "
    "scientist researcher professor chef plumber electrician carpenter driver pilot pharmacist dentist architect "
    "consultant writer journalist photographer therapist librarian mechanic farmer paramedic barista freelancer "
    "midwife solicitor translator editor technician cashier firefighter surgeon vet recruiter lecturer "
    "postman florist baker butcher builder cleaner waiter waitress bartender receptionist secretary administrator "
    "assistant director officer agent advisor auditor banker broker clerk coach cook counsellor counselor dietitian "
    "economist hairdresser illustrator instructor intern janitor judge marketer musician nanny optician painter "
    "physician physiotherapist planner producer psychologist roofer salesperson soldier specialist supervisor "
    "surveyor tester trainer tutor welder attorney paralegal copywriter coordinator executive founder ceo cto",
    "reply": "answer answers reply replies respond response responses explanations suggestions recommendations",
    "edit": "rewrite rephrase shorten fix translate summarize summarise proofread draft generate create convert",
    "this": "this these those that",
    "wh": "what how where which who why",
    "month": "january february march april june july august september october november december",
    "weekday": "monday tuesday wednesday thursday friday saturday sunday",
    "weekdays": "mondays tuesdays wednesdays thursdays fridays saturdays sundays weekends weekdays mornings evenings",
    "number": "two three four five six seven eight nine ten eleven twelve fifteen twenty thirty forty fifty",
    "tongue": "english spanish french german dutch portuguese italian chinese mandarin japanese korean polish "
    "russian arabic hindi turkish swedish greek danish norwegian finnish ukrainian vietnamese hebrew czech",
    "reside": "live living lives based moved move relocated relocating relocation settled emigrated reside resident",
    "dwelling": "house flat apartment home condo village town suburb suburbs city neighbourhood neighborhood address",
    "employ": "job career employer employed promoted hired retired unemployed redundant freelance role position",
    "school": "student studying study degree phd major university college undergrad doctorate graduated enrolled",
    "couple": "married engaged divorced divorce single separated dating widow widower widowed relationship",
    "vehicle": "car truck van suv motorbike toyota honda ford volkswagen vw bmw audi tesla volvo nissan kia hyundai "
    "mazda subaru skoda renault peugeot fiat chevy chevrolet jeep mercedes lexus prius civic "
    "corolla saab opel vauxhall "
    "citroen dodge porsche mini suzuki mitsubishi dacia rivian sedan hatchback pickup minivan",
    "software": "linux ubuntu debian windows mac macos android ios iphone python rust typescript javascript java "
    "postgres mysql sqlite aws azure gcp github gitlab docker kubernetes react vue django vim neovim emacs notion "
    "obsidian slack jira firefox chrome gmail spotify excel",
    "due": "deadline deadlines due submit submission postponed rescheduled extended expires",
    "food": "meat pork beef fish dairy gluten eggs sugar alcohol carb carbs seafood caffeine",
    "variety": "british american canadian australian uk spelling spellings spell",
    "size": "short shorter brief briefly concise terse succinct long longer lengthy detailed thorough verbose",
    "layout": "bullet bullets emoji emojis markdown table tables headings headers bold lists numbered prose dashes",
    "manner": "tone formal informal casual blunt polite friendly sarcastic humour humor jokes flattery apologising",
    "unit": "metric imperial celsius fahrenheit kilometres kilometers miles grams ounces cups kilograms inches",
}  # fmt: skip
CLASS_OF = {word: name for name, members in _CLASSES.items() for word in members.split()}


def word_set(members: str) -> frozenset[str]:
    return frozenset(members.split())


_IRREGULAR_PAST = word_set(
    "was were had did went came got took made gave bought brought sold paid spent met saw said told spoke sent found "
    "left lost won ran drove flew wrote began chose kept felt thought ate drank slept sat led built broke fell forgot "
    "heard lent rang wore caught taught threw woke set put cut done gone seen taken given written begun chosen spoken "
    "eaten driven"
)
_ADVERBS = word_set("just also already even still only once now then first always never often not kinda")
_PERSONS = frozenset(("i", "we", "my", "our"))
_FIGURES = {
    "<date>": lazy_regex(r"<month> 0|0 (?:st |nd |rd |th )?(?:of )?<month>|<weekday>"),
    "<time>": lazy_regex(r"0 [ap]m\b"),
    "<ago>": lazy_regex(r" (?:ago |last (?:week|month|night|<week))"),
}


def words(text: str) -> list[str]:
    """The words in lower case, with contractions written out. Each Chinese or Japanese character is a word."""
    found: list[str] = []
    for word in _WORD.findall(text.lower().replace("’", "'").replace("？", "?").replace("，", ",")):
        if word in _IRREGULAR:
            found += _IRREGULAR[word].split()
        elif "'" in word and (ending := next(filter(word.endswith, _ENDINGS), None)):
            found += [word.removesuffix(ending), _ENDINGS[ending]]
        else:
            found.append(word)
    return found


def features(text: str) -> set[str]:
    """Words, their beginnings and endings, pairs of words or classes, how the sentence starts, its tense and dates."""
    plain = ["0" if word.isdigit() else word for word in words(text)]
    classed = ["^", *(f"<{CLASS_OF[word]}>" if word in CLASS_OF else word for word in plain), "$"]
    found = {*plain, *classed[1:-1], " ".join(classed[:3]), " ".join(classed[:4])}
    found.update(map(" ".join, pairwise(plain)), map(" ".join, pairwise(classed)))
    for word in plain:
        if len(word) > 5:
            found.update((word[:5] + "-", "-" + word[-3:]))
    for place, word in enumerate(classed):
        if word in _PERSONS:
            found.update(f"{word} .. {later}" for later in classed[place + 1 : place + 5])
    if _PERSONS.isdisjoint(plain) and "me" not in plain:
        found.add("<impersonal>")
    joined, tense = " ".join(classed), _tense(plain)
    figures = [name for name, pattern in _FIGURES.items() if pattern.search(joined)]
    found.update((tense, *figures), (f"{tense} {name}" for name in figures))
    return found


def _tense(plain: list[str]) -> str:
    """The form of the verb after the first "I" or "we". Most single events are told in the past or the perfect."""
    start = next((place for place, word in enumerate(plain) if word in ("i", "we")), len(plain))
    verbs = [
        word for word in plain[start + 1 : start + 7] if word not in _ADVERBS and not word.endswith("ly")
    ]
    if not verbs:
        return "<no-verb>"
    first, second, *_ = *verbs, ""
    if first == "have":
        if second == "been":
            return "<have-been>"
        return "<perfect>" if _is_past(second) else "<have>"
    if first in ("am", "are"):
        return "<progressive>" if second.endswith("ing") else "<be>"
    if first in ("will", "would", "could", "should", "might", "must", "need", "want"):
        return "<modal>"
    return "<past>" if _is_past(first) else "<present>"


def _is_past(word: str) -> bool:
    return word in _IRREGULAR_PAST or (word.endswith("ed") and not word.endswith("eed"))
