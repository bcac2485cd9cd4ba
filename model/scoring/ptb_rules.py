"""What the Java tokeniser takes for one token, as a list of rules.

The rule that reaches furthest wins, and the earlier one wins a tie. What a rule demands after its token counts towards
its reach. The oddities are the jar's: tests/test_scoring_ptb.py holds the two together.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from . import ptb_lexicon as lexicon

_LETTERS = lexicon.characters_in("L") + lexicon.LETTERS_SINCE_RECLASSIFIED
_DIGITS = lexicon.characters_in("Nd")
_SPACES = r" \t\xa0\u2000-\u200a\u3000"

LETTER = f"[{_LETTERS}]"
DIGIT = f"[{_DIGITS}]"
ALPHANUMERIC = f"[{_LETTERS}{_DIGITS}]"
BLANK = rf"[{_SPACES}\n]"
APOSTROPHE = r"(?:['’\x92]|(?i:&apos;))"
APOSTROPHE_LIKE = r"(?:['’\x92`‘‛\x91]|(?i:&apos;))"
PAUSE = "[,;:、]"

_WORD_START = f"(?:[{_LETTERS}{lexicon.MARKS}]|&[aeiouAEIOU](?i:acute|grave|uml);)"
_WORD_PART = f"{_WORD_START}(?:{_WORD_START}|{DIGIT})*"
WORD = f"{_WORD_PART}(?:[.!?]{_WORD_PART})*"
CLITIC = f"{APOSTROPHE}(?i:[msd]|re|ve|ll)"
NEGATION = f"[nN]{APOSTROPHE_LIKE}[tT]"
INITIALS = r"[A-Za-z](?:\.[A-Za-z])+"
_PAIRED_INITIALS = r"(?i:(?:canada|sino|korean|eu|japan|non)-u\.s|u\.s\.-u\.(?:k|s\.s\.r))"

_COMPOUND_PART = f"(?:[dDoOlL]{APOSTROPHE_LIKE}{ALPHANUMERIC})?{ALPHANUMERIC}+"
COMPOUND = rf"{_COMPOUND_PART}(?:[-_\u058a\u2010\u2011]{_COMPOUND_PART})*"  # high-pitched, o'clock, 2nd
DOTTED_COMPOUND = rf"[A-Za-z0-9][A-Za-z0-9.,\xad]*(?:-(?:{INITIALS}\.|[A-Za-z0-9\xad]+))+"  # 2.5-inch
CAPITALS_COMPOUND = "[A-Z]+(?:(?:(?i:&amp;)|[+&])[A-Z]+)+"  # R&B
_SLASHED_PART = "[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"

_TAG_NAME = "[A-Za-z][A-Za-z0-9_:.-]*"
_ATTRIBUTE = rf"""{_TAG_NAME}(?: *= *(?:'[^'\n]*'|"[^"\n]*"))?"""
TAG = rf"<(?:[!?][A-Za-z-][^>\n]*|{_TAG_NAME}(?: +{_ATTRIBUTE})*(?: */)? *|/{_TAG_NAME} *)>"

_NOT_IN_URL = r' \t\n"<>|()'
_URL_END = f"[^{_NOT_IN_URL}.!?{{}},-]"
_URL_PATH = f"(?:/[^{_NOT_IN_URL}]+{_URL_END})"
_WWW_HOST = rf"(?i:www)\.(?:[^{_NOT_IN_URL}.!?{{}},]+\.)+[A-Za-z]{{2,4}}"
_BARE_HOST = rf"(?:[^{_NOT_IN_URL}`'.!?{{}},-_$]+\.)+(?i:com|net|org|edu)"
_IN_ADDRESS = rf"[^{_NOT_IN_URL}{{}}\xa0]"
_IN_DOMAIN = rf"[^{_NOT_IN_URL}{{}}\xa0.]"
_EYE = "[-^x=~<>']"


class Rule(NamedTuple):
    pattern: re.Pattern[str]  # group 1 is the token
    spell: Callable[[str], str]


def _rule(token: str, *, before: str = "", spell: Callable[[str], str] = str) -> Rule:
    return Rule(re.compile(f"({token})(?:{before})"), spell)


def _always(spelling: str) -> Callable[[str], str]:
    return lambda _: spelling


def _without_soft_hyphens(token: str) -> str:
    return token.replace("\xad", "") or "-"


def _in_one_piece(token: str) -> str:
    return token.replace(" ", "\xa0")


def _with_named_parentheses(token: str) -> str:
    return _in_one_piece(token).replace("(", "-LRB-").replace(")", "-RRB-")


def _with_ascii_quotes(token: str) -> str:
    return token.replace("&apos;", "'").translate(str.maketrans(lexicon.QUOTES))


def _with_plain_ampersands(token: str) -> str:
    return re.sub("(?i)&amp;", "&", token)


RULES = [
    # Two words written as one
    _rule("(?i:can)", before="(?i:not)"),
    _rule("(?i:gon|wan)", before="(?i:na)"),
    _rule("(?i:got)", before="(?i:ta)"),
    _rule("(?i:lem|gim)", before="(?i:me)"),
    _rule("'[tT]", before="(?i:is|was)"),
    # Markup
    _rule(TAG, spell=_in_one_piece),
    _rule(r"(?i:&(?:md|mdash|ndash);)|[–—―\x96\x97]", spell=_always("--")),
    _rule("(?i:&amp;)", spell=_always("&")),
    _rule("(?i:&(?:ht|tl|ur|lr|qc|ql|qr|odq|cdq|#[0-9]+);)"),
    # Words, and those whose apostrophe belongs to them
    _rule(WORD, before=CLITIC, spell=_without_soft_hyphens),
    _rule(r"[A-Za-z\xad]*[A-MO-Za-mo-z]\xad*", before=NEGATION, spell=_without_soft_hyphens),
    _rule(WORD, spell=_without_soft_hyphens),
    _rule(f"{APOSTROPHE}(?i:n{APOSTROPHE}?|em|[2-9]0s|till?|cause)"),
    _rule(f"(?i:[ldj]|dunkin|somethin|ol){APOSTROPHE}"),
    _rule(f"[A-HJ-XZn]{APOSTROPHE_LIKE}{LETTER}{{2,}}"),
    _rule(f"{LETTER}+[aeiouyAEIOUY]{APOSTROPHE_LIKE}[aeiouA-Z]{LETTER}*"),
    _rule(rf"(?i:cont'd\.?|nor'easter|c'mon|e'er|s'mores|ev'ry|li'l|nat'l|o{APOSTROPHE_LIKE}o)"),
    _rule(f"[yY]{APOSTROPHE}", before=LETTER),
    # Addresses
    _rule(f"(?i:https?)://[^{_NOT_IN_URL}{{}}]+{_URL_END}"),
    _rule(f"{_WWW_HOST}{_URL_PATH}"),
    _rule(_WWW_HOST),
    _rule(f"{_BARE_HOST}{_URL_PATH}?"),
    _rule(rf"(?:<|(?i:&lt;))?[A-Za-z0-9]{_IN_ADDRESS}*@(?:{_IN_DOMAIN}+\.)*{_IN_DOMAIN}+>?"),
    _rule(f"@[A-Za-z_][A-Za-z0-9_]*|#{_WORD_START}+"),
    _rule(f"{CLITIC}|{NEGATION}", before="[^A-Za-z]", spell=_with_ascii_quotes),
    # Numbers
    _rule(f"{DIGIT}{{1,2}}[-/]{DIGIT}{{1,2}}[-/]{DIGIT}{{2,4}}"),
    _rule(rf"[-+]?(?:{DIGIT}*(?:[.:,\xad\u066b\u066c]{DIGIT}+)+|{DIGIT}+)", spell=_without_soft_hyphens),
    _rule("[⁺⁻₊₋]?(?:[⁰¹²³⁴-⁹]+|[₀-₉]+)"),
    _rule(rf"(?:{DIGIT}{{1,4}}[- \xa0])?{DIGIT}{{1,4}}(?:\\?/|⁄){DIGIT}{{1,4}}", spell=_in_one_piece),
    # The Penn Treebank's own tokens
    _rule(
        rf"(?i:-[lr][rcs]b-|c\.d\.s|pro-|anti-|s&(?:amp;)?(?:p-500|ls)|cap{APOSTROPHE}n|c{APOSTROPHE}est)",
        spell=_with_plain_ampersands,
    ),
    _rule(rf"{_SLASHED_PART}(?:\\?/{_SLASHED_PART}){{1,2}}"),
    _rule(r"[A-Z]*\$|[cCfF]#|[cC]\+\+"),
    # Abbreviations
    _rule(rf"{lexicon.ABBREVIATION_BEFORE_NUMBER}\.", before=f"{BLANK}?{DIGIT}"),
    _rule("[A-Za-z]", before=rf"\.{BLANK}+(?:{lexicon.SENTENCE_OPENER}|{TAG}){BLANK}"),
    _rule(r"(?i:pt[ey]\.)", before=f"[{_SPACES}](?i:ltd|lim)"),
    _rule(rf"{lexicon.CLOSING_ABBREVIATION}\.", before="(?s:..)?"),
    _rule(rf"(?:{_PAIRED_INITIALS}|{INITIALS}|{lexicon.OPENING_ABBREVIATION}|[A-Za-z])\."),
    _rule(_PAIRED_INITIALS, before=BLANK),
    _rule(f"{APOSTROPHE}[0-9][0-9]", before=BLANK),
    _rule(
        rf"(?:{_WORD_START}|{DIGIT})+(?:\.(?:{_WORD_START}|{DIGIT})+)*\.{lexicon.FILE_EXTENSION}",
        before=f"{BLANK}|[.?!,]",
    ),
    _rule(rf"{WORD}\.", before=PAUSE, spell=_without_soft_hyphens),
    # Telephone numbers
    _rule(
        r"(?:\([0-9]{2,3}\)[ \xa0]?|\+{0,2}(?:[0-9]{2,4}[- \xa0])?[0-9]{2,4}[- \xa0])[0-9]{3,4}[- \xa0]?[0-9]{3,5}",
        spell=_with_named_parentheses,
    ),
    _rule(r"(?:\+{0,2}[0-9]{2,4}\.)?[0-9]{2,4}\.[0-9]{3,4}\.[0-9]{3,5}"),
    # Punctuation
    _rule('"|&quot;', spell=_always("''")),
    _rule("(?i:&quot;)"),
    _rule("(?i:&lt;)", spell=_always("<")),
    _rule("(?i:&gt;)", spell=_always(">")),
    _rule(r"[<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]]", before="[^A-Za-z0-9]", spell=_with_named_parentheses),
    _rule(rf"{_EYE}_{_EYE}|\({_EYE}[_.]?{_EYE}\)|\([x^=~<>']-[x^=~<>'`]\)", spell=_with_named_parentheses),
    _rule(f"[{re.escape(''.join(lexicon.RESPELLED))}]", spell=lexicon.RESPELLED.__getitem__),
    _rule("-+", spell=lambda dashes: "--" if len(dashes) <= 4 else dashes),
    _rule(r"\.{3,5}|\.(?:[ \xa0]\.){2,4}|…", spell=_always("...")),
    _rule(r"@+|#+|_+|\*+|(?:\\\*){1,3}|[?!]+|<<|>>"),
    # Compounds
    _rule(rf"{DOTTED_COMPOUND}\.", before=PAUSE, spell=_without_soft_hyphens),
    _rule(DOTTED_COMPOUND, spell=_without_soft_hyphens),
    _rule(rf"{COMPOUND}\.", before=PAUSE),
    _rule(COMPOUND),
    _rule(rf"{CAPITALS_COMPOUND}\.", before=PAUSE, spell=_with_plain_ampersands),
    _rule(CAPITALS_COMPOUND, spell=_with_plain_ampersands),
    # Quotation marks, and what is left
    _rule("'", before=r"[A-Za-z][^ \t\n\xa0]"),
    _rule(f"{CLITIC}|{NEGATION}", spell=_with_ascii_quotes),
    _rule(rf"''|[`‘-‟‹›«»\x91-\x94]{{1,2}}|{APOSTROPHE}", spell=_with_ascii_quotes),
    _rule(f"[{lexicon.SYMBOLS}]"),
    _rule(f"[{_SPACES}]+|(?i:&nbsp;)", spell=_always("")),
]
