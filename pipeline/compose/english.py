"""What a label's English words say: whether its sounds are a background, and how a sentence names it."""

import re

from ..corpora.labels import words_of

# The captions of a scene without a label.
NOTHING_HAPPENS = ("nothing happens", "there is only faint noise", "it is quiet")
NOTHING_KNOWN = ("an unknown sound is heard", "there is some unknown sound")

_AMBIENCES = """
    ambience ambiance ambient atmosphere atmo background bed noise hum roomtone crowd walla babble traffic city street
    forest jungle cricket cicada rain rainfall drizzle storm rainstorm thunderstorm wind breeze sea ocean surf wave
    river stream creek brook waterfall fire campfire fireplace
""".split()  # noqa: SIM905
_MACHINES = ("conditioner", "engine", "fan", "fridge", "generator", "motor", "refrigerator", "ventilator")
_ONGOING = (*_MACHINES, "music", "children", "chatter", "ventilation")  # heard behind others, and by themselves too
_SIGNALS = re.compile(r"(horn|siren|alarm|bell|gun|shot|whistle|beep|honk)(s|e|ing)?\b|fire (engine|truck)|gunfire")
_UNCOUNTED = """
    ambience ambiance applause background chatter drizzle glass hail laughter music noise rain rainfall silence snow
    speech steam surf teeth thunder traffic ventilation walla water wind wood
""".split()  # noqa: SIM905
_PLURAL = re.compile(r"(?!(gas|canvas|lens|atlas)$).*[^sui']s|children|people|(wo)?men|geese|mice|cattle")
_SOUND_VERBS = """
    bark beep buzz chirp click cough crackle creak cry fall flush growl hiss honk howl knock laugh meow ring roar
    scream shout sing slam sneeze snore squeak tick
""".split()  # noqa: SIM905
_VERBS = {"rain": "fall", "wind": "blow", "music": "play", "bell": "ring", "wave": "break", "rooster": "crow"}
_VERBS |= dict.fromkeys(("horn", "siren", "alarm"), "sound")
_VERBS |= dict.fromkeys((*_MACHINES, "machine", "cleaner", "chainsaw"), "run")
_GERUND = re.compile(r"(?!(starling|duckling|bunting|(lap|wax|red)wing|morning|evening|building)$).*[aeiouy].*ing")
_PLACE = re.compile(" (?:on|in|at|of|through|and|with|from) ")
_ARTICLES = ("a", "an", "the", "some", "someone", "somebody", "something")


def role_of(label: str) -> str:
    """Return the role that a label's words suggest, or "" if they say nothing.

    The last noun decides, as in "crackling fire" and "rain on a roof". A signal, such as "siren noise", is an event.
    """
    text = words_of(label).lower()
    if _SIGNALS.search(text):
        return "event"
    nouns = [word for word in re.findall("[a-z]+", _PLACE.split(text)[0]) if not word.endswith("ing")]
    noun = nouns[-1].removesuffix("s") if nouns else ""
    return "background" if noun in _AMBIENCES else "both" if noun in _ONGOING else ""


def clause_of(label: str) -> str:
    """Return a clause that names a label: "a dog barks", "an engine is idling", or else "a jackhammer is heard"."""
    text = words_of(label).rstrip(".")
    words = [word.lower() if word[1:].islower() else word for word in text.split() or [label]]  # "TV" stays
    *subject, last = words
    if subject and _GERUND.fullmatch(last) and not {"is", "are"} & {*subject}:
        if all(word.endswith("ing") for word in subject):
            return f"{' and '.join(words)} are heard"
        return f"{_with_article(subject)} {'are' if _is_plural(subject) else 'is'} {last}"
    if subject and (verb := next((verb for verb in _SOUND_VERBS if last in (verb, _singular(verb))), None)):
        return f"{_with_article(subject)} {verb if _is_plural(subject) else _singular(verb)}"
    has_verb = any(_PLURAL.fullmatch(word) or word in ("is", "are") for word in _PLACE.split(text)[0].split()[:-1])
    if has_verb or len(words) > 4 or (words[0].lower() in _ARTICLES and len(words) > 2):  # it is a sentence already
        return text
    if verb := _VERBS.get(last.removesuffix("s")) if not _PLACE.search(text) else None:
        return f"{_with_article(words)} {verb if _is_plural(words) else _singular(verb)}"
    return f"{_with_article(words)} {'are' if _is_plural(words) else 'is'} heard"


def _head(words: list[str]) -> str:
    return _PLACE.split(" ".join(words).lower())[0].split()[-1]


def _is_plural(words: list[str]) -> bool:
    return bool(_PLURAL.fullmatch(_head(words)))


def _with_article(words: list[str]) -> str:
    """Put "a" or "an" before the name of one countable thing, but not before a code or a word of another script."""
    text, head = " ".join(words), _head(words)
    is_countable = not (head in _UNCOUNTED or _GERUND.fullmatch(head) or _is_plural(words))
    if not (is_countable and re.fullmatch(r"[a-z][A-Za-z '-]*", text)) or words[0].lower() in _ARTICLES:
        return text
    return f"{'an' if re.match('(?!uni|eu|one)[aeiou]', text) else 'a'} {text}"


def _singular(verb: str) -> str:
    return re.sub("(?<=[^aeiou])y$", "ie", verb) + ("es" if verb.endswith(("s", "sh", "z")) else "s")
