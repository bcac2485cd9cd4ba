"""The tokenising that precedes every caption metric, equal to pycocoevalcap's but without Java.

That scorer writes the captions to one file, runs Stanford's PTBTokenizer 3.4.1 over it in lower case, and removes
punctuation. The captions are read as one text here too, because the start of one can decide how the one before ends.
"""

import re
from collections.abc import Sequence

from .ptb_lexicon import ABBREVIATION_BEFORE_NUMBER, CLOSING_ABBREVIATION, OPENING_ABBREVIATION

# The official list also names the brackets, but in capitals, so "-lrb-" and its like stay and count as words.
PUNCTUATION = frozenset(["''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"])

# The official scorer mends only "\n". The others shift all later captions onto the wrong clips.
_LINE_BREAK = re.compile("[\n\r\v\f\x85\u2028\u2029]")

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


def tokenize_captions(captions: Sequence[str]) -> list[str]:
    """Return each caption as lower-case tokens between single spaces, without punctuation."""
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
            found, position = _next_tokens(text, position)
            tokens += found
        words = " ".join(tokens).lower().rstrip().split(" ")
        tokenized.append(" ".join(word for word in words if word not in PUNCTUATION))
        position = end + 1
    return tokenized


def _next_tokens(text: str, position: int) -> tuple[list[str], int]:
    if plain := _PLAIN_WORDS.match(text, position):
        return plain[0].replace(",", "").removesuffix(".").split(), plain.end()

    from .ptb_rules import RULES  # slow to compile, and Clotho's captions hardly need them

    matches = [(match, rule) for rule in RULES if (match := rule.pattern.match(text, position))]
    if not matches:
        return [], position + 1
    match, rule = max(matches, key=lambda candidate: candidate[0].end())
    token = rule.spell(match[1])
    return [token] if token else [], match.end(1)
