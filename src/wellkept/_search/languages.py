"""Tells which language a text is in, so that the tokeniser can use that language's stop words and stemmer.

A language with the Latin alphabet is recognised by its most common words, and any other by its script.
"""

import unicodedata
from functools import cache

from Stemmer import Stemmer

from wellkept._base.immutable import immutable
from wellkept._base.patterns import lazy_regex

_ENGLISH = """
    a about above after again all also am an and any are as at be because been before being below between both
    but by can could did do does doing done down during each either else ever few for from further had has have
    having he her here hers herself him himself his how i if in into is it its itself just many may me might mine
    more most much must my myself no nor not of off on once only onto or other our ours ourselves out over own
    please same shall she should so some such than that the their theirs them themselves then there these they
    this those through to too under until up upon us very was we were what when where whether which while who
    whom whose why will with would yet you your yours yourself yourselves"""
ENGLISH_STOP_WORDS = frozenset(_ENGLISH.split())

# Articles, pronouns, prepositions, conjunctions, question words and auxiliary verbs, with or without accents.
# Each key is the name of a Snowball stemmer. If a text fits two languages equally well, it gets the earlier.
_OTHER_STOP_WORDS = {
    "spanish": """
        a al cómo con cuál cuáles cuándo cuánta cuántas cuánto cuántos de del dónde él ella ellos en era es esa ese
        eso está están estás este esto estoy fue ha han has hay he hemos la las le les lo los más me mí mis muy ni
        no nos nuestra nuestro nuestros o para pero por porque puede puedes puedo qué quién se sí son soy su sus
        también te tenemos tengo tiene tienes tú tus un una unas unos y ya yo""",
    "french": """
        à ai as au aux avais avait avec avez avoir avons c ça ce ces cet cette chez combien comme comment d dans de
        des dois doit donc dont du elle elles en es est et étais était êtes être il ils j je l la le les leur leurs
        lui m ma mais me mes moi mon n ne nos notre nous on ont où par pas peut peux pour pourquoi qu quand que quel
        quelle quelles quels qui quoi s sa se ses si son sont suis sur t ta te tes toi ton très tu un une vos votre
        vous y""",
    "portuguese": """
        à ao aos às com como da das de do dos é ela ele eles em era essa esse está este estou eu foi isso já lhe
        mais mas me meu meus minha minhas muito na não nas no nos nossa nosso o onde os ou para pela pelo por porque
        quais qual quando quanto que quem são se seu sou sua também te tem tenho um uma você""",
    "german": """
        aber als am an auch auf aus bei beim bin bis bist da das dass dein deine dem den denn der des dich die diese
        diesem diesen dieser dieses dir doch du ein eine einem einen einer eines er es für hab habe haben hast hat
        hatte hatten hattest ich ihm ihn ihr ihre im in ins ist kann kannst kein keine keinen man mein meine meinem
        meinen meiner meines mich mir mit muss nach nicht noch nur ob oder schon sein seine sich sie sind so soll
        über um und uns unser unsere vom von vor wann war waren warum was welche welchem welchen welcher welches wem
        wen wenn wer werde werden wie will wir wird wo woher wohin würde zu zum zur""",
    "italian": """
        a abbiamo ai al all alla alle anche c che chi ci come con cosa d da dal dalla degli dei del dell della delle
        di dove è era gli ha hai hanno ho i il in io l la le lei lo lui ma mi mia mie miei mio ne nel nell nella noi
        non o per perché più qual quale quali quando quanto quella quello questa questo se si sono su sua sul sulla
        suo ti tu tua tuo un una uno""",
    "indonesian": """
        ada adalah akan aku anda apa apakah atau bagaimana berapa bisa dalam dan dari dengan di dia ini itu juga
        kami kamu kapan karena ke kita mana mereka pada saya siapa sudah tidak untuk yang""",
    "turkish": """
        ama bana ben beni benim bir biz bu çok da daha de değil gibi hangi için ile kaç ki kim mi mü mı nasil nasıl
        ne neden nedir nerede o onun sen senin su var ve veya ya yok""",
    "dutch": """
        aan al als ben bent bij daar dan dat de deze die dit doe doet door dus een en er geen haar had hadden heb
        hebben hebt heeft hem het hij hoe hoeveel hun ik in is je jij jouw jullie kan kun kunnen maar mag me met mij
        mijn moet moeten na naar niet nog nu of om ons onze ook op over te tot u uit uw van voor waar waarom wanneer
        waren was wat we wel welk welke werd wie wij wil worden wordt zal ze zich zij zijn zo zou""",
    "romanian": """
        a ai al am ar are au că când care cât ce cine cu cum dar de din e ea el este eu fost îmi în la lui mai mea
        meu noi nu o pe pentru să sau se și sunt tu un unde""",
    "hungarian": """
        a az azt csak de egy el én és ez ezt fel ha hogy hogyan hol is ki már meg melyik mennyi mert mi miért mikor
        milyen mint mit nekem nem te vagy vagyok van volt""",
    "swedish": """
        är att av blev da de dem den denna det detta dig din ditt du efter eller en ett för från hade han hans har
        henne hon hur i inte jag kan med men mig min mina mitt något när och också om oss på så sig sin ska som till
        ut vad var varför vem vi vid vilka vilken vilket vill""",
    "danish": """
        af at blev da de dem den denne der det dette dig din dit du efter eller en er et for fra han hans har havde
        hende hun hvad hvem hvilke hvilken hvilket hvis hvor hvordan hvorfor hvornår i ikke jeg kan med men mig min
        mine mit når noget og også om os på så sig sin skal som til ud var ved vi vil vores""",
    "norwegian": """
        å at av ble da de deg dem den denne der det dette din ditt du eller en er et etter for fra hadde han hans
        har henne hun hva hvem hvilke hvilken hvilket hvis hvor hvordan hvorfor i ikke jeg kan med meg men min mine
        mitt når noe og også om oss på så seg sin skal som til ut var ved vi vil""",
    "finnish": """
        ei en et että hän hänen he ja joka jos kanssa koska kuin kuinka kuka kun me mikä miksi milloin minä minulla
        minun missä mitä miten mutta myös ne niin olen olet oli olla on ovat se sen sinä sinun tai tämä te""",
    "russian": """
        а бы был была были было в вы где да для до его её если есть же за и из или их к как какая какие какое какой
        когда кто ли меня мне моё мой моя мы на не но о он она они от по почему с сколько так то ты у уже что это я""",
}
CHINESE_STOP_WORDS = lazy_regex(
    "[为為]?什[么麼](?:[时時]候)?|怎[么麼][样樣]?|哪[里裡儿兒些个個]?|多少|多久|是不是|是否|有[没沒]有|可以|"
    "[我你他她][们們]|[这這那一][个個]|一下|[吗嗎呢谁誰]"
)
"""Question words and the like. They are rare in statements, so they would weigh the most in a query."""
_SCRIPTS = {
    "russian": "\u0400-\u04ff",
    "greek": "\u0370-\u03ff",
    "armenian": "\u0531-\u0586",
    "arabic": "\u0621-\u064a",
    "hindi": "\u0900-\u097f",
    "tamil": "\u0b80-\u0bff",
}
_SCRIPT = lazy_regex("|".join(f"(?P<{name}>[{letters}]{{3,}})" for name, letters in _SCRIPTS.items()))
_COMPOUNDING = {"danish", "dutch", "finnish", "german", "hungarian", "norwegian", "swedish"}

# Stop words of those languages that English text has too, as words, names or abbreviations. They count towards a
# language only beside a word that English never has, or beside one of `_RARE_IN_ENGLISH`.
_COMMON_IN_ENGLISH = """
    ada ai al ali ama ar are av az ben bent bin bis biz ble ca cand care cat cet chi ci col com comment con cu cum
    dal dan dar dat dell della den dens det dia die dig din dir dit doe doet dont door dos dove ella elle era ese eu
    ex ez fel fra fran fur ha hab han hans hat hay hem ho hol hon hun id im ins io ja je jos ki kim kun lei lui mag
    man mana mar mas med meg men met mia mich mig mika min mina mine mint mir mit mitt mu nao ni nu ob och og om ons
    os oss ou pa par para pas pe per pour sao sen sig sin sina som son soy tai tem ti til till ton tot uno ut van
    var ve vem vi volt war wel wen wil wo yang yo zu"""
_RARE_IN_ENGLISH = """
    au aux ce ces che da das de dei del dem der des di du el em en er es est et il la las le les lo los ma mes mi
    mis mon na nas ne nos op qu sa se ses si su sur sus ta te tu um un ya"""
_MIN_SHARE = 1 / 8
"""The least share of a text's words that a language's stop words must be."""
_MIN_WORDS, _CHARS_READ = 2, 400
_NAME = lazy_regex(r"[A-Z](?:[A-Z]+|(?<=[a-z,] .)[a-z]*)")
_ELISION = lazy_regex(r"['’](?<=[cdjlnu].)(?=[aehiouy])")
_ACCENT = lazy_regex("[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f]")
_MARKS = '.,;:!?¿¡"«»„“”()'
_PREFIX_LETTERS, _SUFFIX_LETTERS = 5, 4


@immutable
class Language:
    name: str
    stop_words: frozenset[str]

    def variants(self, words: list[str]) -> list[list[str]]:
        """For each word, the forms that it may share with related words: its stem, and the start of that.

        In a language that writes a compound as one word, the end of the stem too: `Jahresgehalt` is a `Gehalt`.
        """
        found: list[list[str]] = []
        for word, stem in zip(words, Stemmer(self.name, 0).stemWords(words), strict=True):
            if word.isascii() and (self.name in _SCRIPTS or not word.isalpha()):
                found.append([])
            elif self.name in _COMPOUNDING:
                found.append([stem, stem[:_PREFIX_LETTERS], stem[-_SUFFIX_LETTERS:]])
            else:
                found.append([stem, stem[:_PREFIX_LETTERS]])
        return found


def language_of(text: str) -> Language | None:
    """The language of a text, or None if it is English or cannot be told.

    A few words may be taken for a related language.
    """
    if not text.isascii() and (script := _SCRIPT.search(text)):
        return _languages()[str(script.lastgroup)]
    opening = _ELISION.sub(" ", text[:_CHARS_READ])
    if not opening.isupper():
        opening = _NAME.sub("x", opening)
    words = [word.strip(_MARKS) for word in opening.lower().split()]
    never_english, rare_in_english = _telling_words()
    if len(words) < _MIN_WORDS or (never_english.isdisjoint(words) and rare_in_english.isdisjoint(words)):
        return None

    def count(stop_words: frozenset[str]) -> int:
        return sum(map(stop_words.__contains__, words))

    best = max(_languages().values(), key=lambda language: count(language.stop_words))
    least = max(_MIN_SHARE * len(words), count(ENGLISH_STOP_WORDS) + 1, 1 if count(never_english) else 2)
    return best if count(best.stop_words) >= least else None


def without_accents(text: str) -> str:
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))


@cache
def _languages() -> dict[str, Language]:
    languages = {}
    for name in _OTHER_STOP_WORDS | _SCRIPTS:
        listed = _OTHER_STOP_WORDS.get(name, "")
        # A text in another script may quote English, and no word of its own can be taken for an English one.
        english = ENGLISH_STOP_WORDS if name in _SCRIPTS else frozenset()
        languages[name] = Language(name, english.union(listed.split(), without_accents(listed).split()))
    return languages


@cache
def _telling_words() -> tuple[frozenset[str], frozenset[str]]:
    """The stop words of other languages that English never has, and those that it rarely has."""
    words = frozenset(word for each in _languages().values() for word in each.stop_words if len(word) > 1)
    rare = frozenset(_RARE_IN_ENGLISH.split())
    return words.difference(ENGLISH_STOP_WORDS, _COMMON_IN_ENGLISH.split(), rare), rare
