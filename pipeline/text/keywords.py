"""The words that keywords (NTT paper, section 2.1) and search queries are made of, and their lemmas."""

import re
import unicodedata
from functools import cache
from itertools import groupby

from .vocabulary import UNSPACED_SCRIPTS

_FUNCTION_WORDS = """
    about above across after again against all along also although among and another any are around because been
    before behind being below beside between both but can could did does doing down during each either else for
    from had has have having her here him his how however into its just may might more most much near nor not now
    off once one onto other our out over own same several she should since some somebody someone something such than
    that the their them then there these they this those though three through throughout too toward towards two under
    until upon very was were what when where which while whilst who whose why will with within without would yet you
"""
_SHORT_FUNCTION_WORDS = "a am an as at be by d do he i if in is it ll m me my no of on or re s so t to up us ve we"
_NEVER_SEARCHED = frozenset(f"{_FUNCTION_WORDS} {_SHORT_FUNCTION_WORDS}".split())
_FILE_FORMATS = "aac aif aiff flac khz mkv mov ogg opus wav webm wma"
_NEVER_KEYWORDS = frozenset(f"{_FUNCTION_WORDS} {_FILE_FORMATS}".split())

# Where a word could be a verb's form, the verb wins ("singing", "broken"), except in these sounds' usual senses.
_NOUNS_IN_DISGUISE = "bit building clothing evening ground lightning railing stove wedding"
_EXCEPTIONS = {"leaves": "leaf", "buildings": "building"} | {noun: noun for noun in _NOUNS_IN_DISGUISE.split()}
_ASCII_WORD = re.compile("[a-z]+")
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")

_WITHOUT = "without|except|excluding"
_NEGATION = rf"no|not|neither|never|nobody|cannot|\w+n['’]t|(?:is|are|was|were|do|does)nt|{_WITHOUT}"
_JOINT = re.compile(rf"(\b(?:{_NEGATION}|and|n?or|with|but|yet|while|then|only|just)\b|[,;:.!?()])")
_REST_OF_OR_LIST = re.compile(r"(,(?! ?(but|just|only|with)\b)[^,;:.!?()]+)*,? n?or\b")
_REST_OF_AND_LIST = re.compile(r"(, ?(an? |the )?\w+)*,? and\b")  # of single words, since longer parts are clauses
_NEW_PHRASE = re.compile(r", *(an?|the|some)\b")  # which "no" can't govern


def content_words(text: str) -> list[str]:
    """Split at spaces, punctuation, digits and camelCase, and keep what could be a noun, verb, adjective or adverb."""
    text = unicodedata.normalize("NFC", _CAMEL_CASE.sub(" ", text).lower())
    if text.isascii():  # the same, and far quicker
        words = _ASCII_WORD.findall(text)
    else:
        words = ["".join(letters) for is_letter, letters in groupby(text, _is_letter) if is_letter]
    return [word for word in words if (len(word) > 2 or not word.isascii()) and word not in _NEVER_KEYWORDS]


def search_words(text: str) -> list[str]:
    """Return all but the function words, so "tv" and "747" count. In unspaced scripts, each character is a word."""
    text = re.sub(f"[{UNSPACED_SCRIPTS}]", r" \g<0> ", unicodedata.normalize("NFC", text.lower()))
    runs = groupby(text, lambda character: character.isdigit() or _is_letter(character))
    words = ("".join(run) for is_word, run in runs if is_word)
    return [word for word in words if word not in _NEVER_SEARCHED]


def query_words(query: str) -> tuple[list[str], list[str]]:
    """Return the `search_words` that a query asks for, and those that a negation such as "not" excludes."""
    wanted, excluded, negation, words = list[str](), list[str](), "", list[str]()
    pieces = _JOINT.split(f". {' '.join(query.lower().split())}")
    for place in range(1, len(pieces), 2):
        joint = pieces[place]
        if re.fullmatch(_NEGATION, joint):
            negation = joint
        elif not _reaches_past(negation, joint, "".join(pieces[place:]), has_words=bool(words)):
            negation = ""
        words = search_words(pieces[place + 1])
        (excluded if negation else wanted).extend(words)
    return wanted, excluded


def _reaches_past(negation: str, joint: str, rest: str, *, has_words: bool) -> bool:
    """Whether a negation also covers what follows a joint, as it does in "without rain or wind"."""
    takes_and = bool(re.fullmatch(_WITHOUT, negation))  # "no siren and a dog" asks for the dog
    if joint == ",":
        is_list = _REST_OF_OR_LIST.match(rest) or (takes_and and _REST_OF_AND_LIST.match(rest))
        return bool(is_list) and not (negation == "no" and _NEW_PHRASE.match(rest))
    return joint in ("or", "nor") or (joint == "and" and takes_and) or (joint == "with" and not has_words)


@cache
def lemma_of(word: str) -> str:
    """Return a word's English lemma. One that the dictionary lacks, such as "foley", is its own."""
    if word in _EXCEPTIONS:
        return _EXCEPTIONS[word]
    from lemminflect import getAllLemmas  # slow to load, and only captioners have keywords

    lemmas = getAllLemmas(word)
    options = next((lemmas[part] for part in ("VERB", "NOUN", "ADJ", "ADV") if part in lemmas), (word,))
    return word if word in lemmas.get("VERB", ()) else options[0]


def _is_letter(character: str) -> bool:
    return character.isalpha() or (not character.isascii() and unicodedata.category(character)[0] == "M")
