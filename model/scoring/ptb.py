"""The tokenising that precedes every caption metric, equal to pycocoevalcap's but without Java.

That scorer writes the captions to one file, runs Stanford's PTBTokenizer 3.4.1 over it in lower case, and removes
punctuation. The characters, words and rules here were found by probing that jar, and the oddities are its own.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

# The official list also names the brackets, but in capitals, so "-lrb-" and its like stay and count as words.
PUNCTUATION = frozenset(["''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"])

# The official scorer mends only "\n". The others shift all later captions onto the wrong clips.
_LINE_BREAK = re.compile("[\n\r\v\f\x85\u2028\u2029]")

# Sets of characters are the insides of a regular expression's brackets. `_compiled_rules` fills in each \p{…}.
# Python knows a newer Unicode than the jar's 6.1. The jar drops these letters, like all beyond U+FFFF.
_NEWER_THAN_THE_JAR = (
    r"\u037f\u0528-\u052f\u0560\u0588\u05ef\u0860-\u089f\u08a1\u08ad-\u08c9\u0978\u0980\u09fc\u0af9\u0c34\u0c5a-\u0c5d"
    r"\u0c80\u0cdc\u0cdd\u0d04\u0d54-\u0d56\u0d5f\u0de6-\u0def\u0e86\u0e89\u0e8c\u0e8e-\u0e93\u0e98\u0ea0\u0ea8\u0ea9"
    r"\u0eac\u13f5-\u13fd\u16f1-\u16f8\u170d\u171f\u1878\u191d\u191e\u19b0-\u19c0\u19c8\u19c9\u1b4c\u1c80-\u1cbf"
    r"\u1cf2\u1cf3\u1cfa\u2c2f\u2c5f\u312e\u312f\u31bb-\u31bf\u4db6-\u4dbf\u9fcd-\u9fff\ua698-\ua69d\ua78f"
    r"\ua794-\ua79f\ua7ab-\ua7f7\ua8fd\ua8fe\ua9e0-\ua9fe\uaa7e\uaa7f\uab30-\uabbf"
)
LETTERS = r"\p{L}\u1885\u1886"  # Unicode has since reclassified these two
DIGITS = r"\p{Nd}"
SPACES = r" \t\xa0\u2000-\u200a\u3000"

# Accents, vowel signs and the soft hyphen: part of a plain word, but not of a hyphenated one.
MARKS = (
    r"\u00ad\u02c2-\u02c5\u02d2-\u02df\u02e5-\u036f\u0375\u0378\u0379\u0384\u0385\u03f6\u0483-\u0487\u055a-\u055f"
    r"\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0615-\u061a\u064b-\u065e\u0670\u06d6-\u06ed\u06fd\u06fe\u070f"
    r"\u0711\u0730-\u074c\u07a6-\u07b0\u07eb-\u07f3\u0900-\u0903\u093c-\u094e\u0951-\u0955\u0962\u0963\u0981-\u0983"
    r"\u09bc-\u09c4\u09c7\u09c8\u09cb-\u09cd\u09d7\u09e2\u09e3\u0a01-\u0a03\u0a3c\u0a3e-\u0a4f\u0a81-\u0a83"
    r"\u0abc-\u0acf\u0b82\u0bbe-\u0bc2\u0bc6-\u0bc8\u0bca-\u0bcd\u0c01-\u0c03\u0c3e-\u0c56\u0d3e-\u0d44\u0d46-\u0d48"
    r"\u0e31-\u0e3a\u0e47-\u0e4e\u0eb1-\u0ebc\u0ec8-\u0ecd"
)

# Each is a token by itself. A character that no rule takes is dropped.
SYMBOLS = (
    r"%&+,./:-?\\^|~\u00a1\u00a5-\u00a9\u00ac\u00ae-\u00b9\u00bf\u00d7\u00f7\u037e\u0387\u0589\u05be\u05c0\u05c3\u05c6"
    r"\u05f3\u05f4\u0600-\u0603\u0606-\u060c\u0614\u061b\u061e\u061f\u066a\u066d\u06d4\u0700-\u070d\u07f6-\u07f8"
    r"\u0964\u0965\u0e3f\u0e4f\u1fbd\u2016\u2017\u2020-\u2023\u2030-\u2038\u203b\u203e-\u2042\u2044\u207a-\u207e"
    r"\u208a-\u208e\u20a4\u2100-\u214f\u2155-\u215e\u2190-\u2bff\u3001\u3002\u3012\u30fb\uff01-\uff0f\uff1a-\uff20"
    r"\uff3b-\uff40\uff5b-\uff65\uffe0\uffe1\uffe5\uffe6"
)

RESPELLED = {
    **{"(": "-LRB-", ")": "-RRB-", "[": "-LSB-", "]": "-RSB-", "{": "-LCB-", "}": "-RCB-"},
    **{"¼": "1/4", "½": "1/2", "¾": "3/4", "⅓": "1/3", "⅔": "2/3"},
    **{"¢": "cents", "£": "#", "¤": "$", "₠": "$", "€": "$", "\x80": "$"},
}
QUOTES = {
    **dict.fromkeys("‘‛‹\x91", "`"),
    **dict.fromkeys("’›\x92", "'"),
    **dict.fromkeys("“«\x93", "``"),
    **dict.fromkeys("”»\x94", "''"),
}


def _any_of(words: str) -> str:
    """Return a pattern for the words in any case, except where a `(?-i:…)` holds a letter to one."""
    return f"(?i:{'|'.join(sorted(words.split(), key=len, reverse=True))})"


# Abbreviations keep their full stop. These may also end a sentence, and so win against a word joined on by the stop.
CLOSING_ABBREVIATION = _any_of(
    r"""
    al ala apr ariz assn aug bancorp bhd bldg blvd bros calif co colo conn corp cos ct dak dec ed\.d esq est etc ext feb
    fla fri ga inc ind intl jan jr jul jun kan kans ky ltd mar md mich minn mo mon mont neb nev nov oct okla penn ph\.d
    plc rd rt sep sept seq sq sr sys tel tenn thu thurs tue tues univ va vt wed wis wisc wyo pp?t(?-i:[ey])s?
    (?-i:A)z (?-i:A)rk (?-i:D)el (?-i:I)ll (?-i:L)a (?-i:M)ass (?-i:M)iss (?-i:O)re (?-i:P)a (?-i:T)ex (?-i:W)ash
    """
)
OPENING_ABBREVIATION = _any_of(
    r"""
    a\.k\.a adj adm adv alex assoc asst atty attys ave brig capt cf cie cmdr col comdr cpl dept det dr drs elec ens ft
    gen gov govs hon insp invt jos lieut lt maj messrs mlle mme mr mrs ms msgr mt natl pfc ph pres prof profs pvt rep
    reps rev sen sens sfc sgt spc st ste supt supts treas vs wm m(?-i:[ft])g
    """
)
ABBREVIATION_BEFORE_NUMBER = _any_of("art ca fig figs no nos op pp prop")

# Before one of these, capitalised, "B." is a letter and a full stop, and not an initial.
SENTENCE_OPENER = "(?=[A-Z])" + _any_of(
    r"""
    a about according additionally after an as at but earlier he her here however if in it last many more mr\. ms\. now
    once one other our she since so some such that the their then there these they this we what when while yet you
    """
)
FILE_EXTENSION = _any_of(
    """
    bat bmp c cgi class cpp dll doc docx exe gif gz h htm html jar java jpeg jpg mov mp3 pdf php pl png ppt ps py sql
    tar txt wav x xml zip
    """
)

# Nearly every caption is a run of these, which no rule would split or join.
_PLAIN_WORDS = re.compile(
    rf"""(?:
        (?!(?i:cannot|gonna|wanna|gotta|lemme|gimme))
        (?: [A-Za-z]++ ,? (?:[ ]+|$)
          | (?!(?:{CLOSING_ABBREVIATION}|{OPENING_ABBREVIATION}|{ABBREVIATION_BEFORE_NUMBER}|(?i:pt[ey]))\.)
            [A-Za-z]{{2,}}+ \. $
        )
    )+""",
    re.VERBOSE | re.MULTILINE,
)

LETTER = f"[{LETTERS}]"
DIGIT = f"[{DIGITS}]"
ALPHANUMERIC = f"[{LETTERS}{DIGITS}]"
BLANK = rf"[{SPACES}\n]"
APOSTROPHE = r"(?:['’\x92]|(?i:&apos;))"
APOSTROPHE_LIKE = r"(?:['’\x92`‘‛\x91]|(?i:&apos;))"
PAUSE = "[,;:、]"

_WORD_START = f"(?:[{LETTERS}{MARKS}]|&[aeiouAEIOU](?i:acute|grave|uml);)"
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
    token: str  # a pattern
    before: str = ""  # a pattern that must follow the token
    spell: Callable[[str], str] = str


def _without_soft_hyphens(token: str) -> str:
    return token.replace("\xad", "") or "-"


def _in_one_piece(token: str) -> str:
    return token.replace(" ", "\xa0")


def _with_named_parentheses(token: str) -> str:
    return _in_one_piece(token).replace("(", "-LRB-").replace(")", "-RRB-")


def _with_ascii_quotes(token: str) -> str:
    return token.replace("&apos;", "'").translate(str.maketrans(QUOTES))


def _with_plain_ampersands(token: str) -> str:
    return re.sub("(?i)&amp;", "&", token)


# The rule that reaches furthest wins, counting what must follow its token. The earlier rule wins a tie.
RULES = [
    # Two words written as one
    Rule("(?i:can)", before="(?i:not)"),
    Rule("(?i:gon|wan)", before="(?i:na)"),
    Rule("(?i:got)", before="(?i:ta)"),
    Rule("(?i:lem|gim)", before="(?i:me)"),
    Rule("'[tT]", before="(?i:is|was)"),
    # Markup
    Rule(TAG, spell=_in_one_piece),
    Rule(r"(?i:&(?:md|mdash|ndash);)|[–—―\x96\x97]", spell=lambda _: "--"),
    Rule("(?i:&amp;)", spell=lambda _: "&"),
    Rule("(?i:&(?:ht|tl|ur|lr|qc|ql|qr|odq|cdq|#[0-9]+);)"),
    # Words, and those whose apostrophe belongs to them
    Rule(WORD, before=CLITIC, spell=_without_soft_hyphens),
    Rule(r"[A-Za-z\xad]*[A-MO-Za-mo-z]\xad*", before=NEGATION, spell=_without_soft_hyphens),
    Rule(WORD, spell=_without_soft_hyphens),
    Rule(f"{APOSTROPHE}(?i:n{APOSTROPHE}?|em|[2-9]0s|till?|cause)"),
    Rule(f"(?i:[ldj]|dunkin|somethin|ol){APOSTROPHE}"),
    Rule(f"[A-HJ-XZn]{APOSTROPHE_LIKE}{LETTER}{{2,}}"),
    Rule(f"{LETTER}+[aeiouyAEIOUY]{APOSTROPHE_LIKE}[aeiouA-Z]{LETTER}*"),
    Rule(rf"(?i:cont'd\.?|nor'easter|c'mon|e'er|s'mores|ev'ry|li'l|nat'l|o{APOSTROPHE_LIKE}o)"),
    Rule(f"[yY]{APOSTROPHE}", before=LETTER),
    # Addresses
    Rule(f"(?i:https?)://[^{_NOT_IN_URL}{{}}]+{_URL_END}"),
    Rule(f"{_WWW_HOST}{_URL_PATH}"),
    Rule(_WWW_HOST),
    Rule(f"{_BARE_HOST}{_URL_PATH}?"),
    Rule(rf"(?:<|(?i:&lt;))?[A-Za-z0-9]{_IN_ADDRESS}*@(?:{_IN_DOMAIN}+\.)*{_IN_DOMAIN}+>?"),
    Rule(f"@[A-Za-z_][A-Za-z0-9_]*|#{_WORD_START}+"),
    Rule(f"{CLITIC}|{NEGATION}", before="[^A-Za-z]", spell=_with_ascii_quotes),
    # Numbers
    Rule(f"{DIGIT}{{1,2}}[-/]{DIGIT}{{1,2}}[-/]{DIGIT}{{2,4}}"),
    Rule(rf"[-+]?(?:{DIGIT}*(?:[.:,\xad\u066b\u066c]{DIGIT}+)+|{DIGIT}+)", spell=_without_soft_hyphens),
    Rule("[⁺⁻₊₋]?(?:[⁰¹²³⁴-⁹]+|[₀-₉]+)"),
    Rule(rf"(?:{DIGIT}{{1,4}}[- \xa0])?{DIGIT}{{1,4}}(?:\\?/|⁄){DIGIT}{{1,4}}", spell=_in_one_piece),
    # The Penn Treebank's own tokens
    Rule(
        rf"(?i:-[lr][rcs]b-|c\.d\.s|pro-|anti-|s&(?:amp;)?(?:p-500|ls)|cap{APOSTROPHE}n|c{APOSTROPHE}est)",
        spell=_with_plain_ampersands,
    ),
    Rule(rf"{_SLASHED_PART}(?:\\?/{_SLASHED_PART}){{1,2}}"),
    Rule(r"[A-Z]*\$|[cCfF]#|[cC]\+\+"),
    # Abbreviations
    Rule(rf"{ABBREVIATION_BEFORE_NUMBER}\.", before=f"{BLANK}?{DIGIT}"),
    Rule("[A-Za-z]", before=rf"\.{BLANK}+(?:{SENTENCE_OPENER}|{TAG}){BLANK}"),
    Rule(r"(?i:pt[ey]\.)", before=f"[{SPACES}](?i:ltd|lim)"),
    Rule(rf"{CLOSING_ABBREVIATION}\.", before="(?s:..)?"),
    Rule(rf"(?:{_PAIRED_INITIALS}|{INITIALS}|{OPENING_ABBREVIATION}|[A-Za-z])\."),
    Rule(_PAIRED_INITIALS, before=BLANK),
    Rule(f"{APOSTROPHE}[0-9][0-9]", before=BLANK),
    Rule(
        rf"(?:{_WORD_START}|{DIGIT})+(?:\.(?:{_WORD_START}|{DIGIT})+)*\.{FILE_EXTENSION}",
        before=f"{BLANK}|[.?!,]",
    ),
    Rule(rf"{WORD}\.", before=PAUSE, spell=_without_soft_hyphens),
    # Telephone numbers
    Rule(
        r"(?:\([0-9]{2,3}\)[ \xa0]?|\+{0,2}(?:[0-9]{2,4}[- \xa0])?[0-9]{2,4}[- \xa0])[0-9]{3,4}[- \xa0]?[0-9]{3,5}",
        spell=_with_named_parentheses,
    ),
    Rule(r"(?:\+{0,2}[0-9]{2,4}\.)?[0-9]{2,4}\.[0-9]{3,4}\.[0-9]{3,5}"),
    # Punctuation
    Rule('"|&quot;', spell=lambda _: "''"),
    Rule("(?i:&quot;)"),
    Rule("(?i:&lt;)", spell=lambda _: "<"),
    Rule("(?i:&gt;)", spell=lambda _: ">"),
    Rule(r"[<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]]", before="[^A-Za-z0-9]", spell=_with_named_parentheses),
    Rule(rf"{_EYE}_{_EYE}|\({_EYE}[_.]?{_EYE}\)|\([x^=~<>']-[x^=~<>'`]\)", spell=_with_named_parentheses),
    Rule(f"[{re.escape(''.join(RESPELLED))}]", spell=RESPELLED.__getitem__),
    Rule("-+", spell=lambda dashes: "--" if len(dashes) <= 4 else dashes),
    Rule(r"\.{3,5}|\.(?:[ \xa0]\.){2,4}|…", spell=lambda _: "..."),
    Rule(r"@+|#+|_+|\*+|(?:\\\*){1,3}|[?!]+|<<|>>"),
    # Compounds
    Rule(rf"{DOTTED_COMPOUND}\.", before=PAUSE, spell=_without_soft_hyphens),
    Rule(DOTTED_COMPOUND, spell=_without_soft_hyphens),
    Rule(rf"{COMPOUND}\.", before=PAUSE),
    Rule(COMPOUND),
    Rule(rf"{CAPITALS_COMPOUND}\.", before=PAUSE, spell=_with_plain_ampersands),
    Rule(CAPITALS_COMPOUND, spell=_with_plain_ampersands),
    # Quotation marks, and what is left
    Rule("'", before=r"[A-Za-z][^ \t\n\xa0]"),
    Rule(f"{CLITIC}|{NEGATION}", spell=_with_ascii_quotes),
    Rule(rf"''|[`‘-‟‹›«»\x91-\x94]{{1,2}}|{APOSTROPHE}", spell=_with_ascii_quotes),
    Rule(f"[{SYMBOLS}]"),
    Rule(f"[{SPACES}]+|(?i:&nbsp;)", spell=lambda _: ""),
]


def tokenize_captions(captions: Sequence[str]) -> list[str]:
    """Return each caption as lower-case tokens between single spaces, without punctuation."""
    # They are read as one text, because the start of a caption can decide how the one before ends.
    text = "\n".join(_LINE_BREAK.sub(" ", caption) for caption in captions)
    tokenized = []
    position = 0
    for caption in captions:
        end = position + len(caption)
        if _PLAIN_WORDS.fullmatch(text, position, end):
            tokenized.append(" ".join(caption.replace(",", "").removesuffix(".").lower().split()))
            position = end + 1
            continue
        tokens: list[str] = []
        while position < end:
            more, position = _next_tokens(text, position)
            tokens += more
        words = " ".join(tokens).lower().rstrip().split(" ")
        tokenized.append(" ".join(word for word in words if word not in PUNCTUATION))
        position = end + 1
    return tokenized


def _next_tokens(text: str, position: int) -> tuple[list[str], int]:
    """Return the tokens that start at `position`, and where they end."""
    if plain := _PLAIN_WORDS.match(text, position):
        return plain[0].replace(",", "").removesuffix(".").split(), plain.end()
    matches = [(match, rule) for pattern, rule in _compiled_rules() if (match := pattern.match(text, position))]
    if not matches:
        return [], position + 1
    match, rule = max(matches, key=lambda candidate: candidate[0].end())
    token = rule.spell(match[1])
    return [token] if token else [], match.end(1)


@cache
def _compiled_rules() -> list[tuple[re.Pattern[str], Rule]]:
    """Compile the rules at their first use, since that is slow and Clotho's captions hardly need them."""
    letters, digits = _characters_in("L"), _characters_in("Nd")
    patterns = (f"({rule.token})(?:{rule.before})".replace(r"\p{L}", letters).replace(DIGITS, digits) for rule in RULES)
    return list(zip(map(re.compile, patterns), RULES, strict=True))


def _characters_in(category: str) -> str:
    """Return the jar's idea of a Unicode category, such as "L" for letters."""
    known = re.sub(f"[{_NEWER_THAN_THE_JAR}]", " ", "".join(map(chr, range(0x10000))))
    flags = bytes(unicodedata.category(character).startswith(category) for character in known)
    return "".join(rf"\u{run.start():04x}-\u{run.end() - 1:04x}" for run in re.finditer(b"\1+", flags))
