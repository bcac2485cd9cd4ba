"""How a text is spelled in a cell, so that it neither breaks its row nor runs as a formula, and reads back exactly."""

import re

# Apostrophes that were there already get one more, so that a reader always has exactly one to remove.
_FORMULA = re.compile(r"[ ']*[\t\r]|[\s']*[=+\-@＝＋－＠]")
_PLAIN_NAME_OR_NUMBER = re.compile(r"[\w.-]+|[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")

# The usual \t and \n could not be told from a Windows path, such as audio\test\new.wav.
_CODE = r"x\{(0[1-9a-f]|1[0-9a-f]|5c|85|202[89])\}|u(dc[89a-f][0-9a-f])"
_ESCAPE = re.compile(rf"\\(?:{_CODE})")
_TO_ESCAPE = re.compile(rf"[\x01-\x1f\x85\u2028\u2029]|\\(?={_CODE})")
_TO_ESCAPE_IN_QUOTES = re.compile(rf"(?![\t\n]|\r\n)(?:{_TO_ESCAPE.pattern})")


def escaped(text: str, *, in_quotes: bool = False) -> str:
    r"""Spell controls like \x{09}, and bytes that aren't UTF-8 like \udce9. Quotes protect tabs and line ends."""
    text = (_TO_ESCAPE_IN_QUOTES if in_quotes else _TO_ESCAPE).sub(lambda found: rf"\x{{{ord(found[0]):02x}}}", text)
    return text.encode(errors="backslashreplace").decode()


def as_cell(text: str, *, in_quotes: bool = False) -> str:
    """Escape a text, and put an apostrophe before what a spreadsheet would run. Other scorers join on plain names."""
    is_formula = _FORMULA.match(text) and not _PLAIN_NAME_OR_NUMBER.fullmatch(text)
    return escaped(f"'{text}" if is_formula else text, in_quotes=in_quotes)


def from_cell(cell: str) -> str:
    """Return the text that `as_cell` spells this way."""
    text = _ESCAPE.sub(lambda found: chr(int(found[1] or found[2], 16)), cell) if "\\" in cell else cell
    is_guarded = "'" in text and text.lstrip(" ").startswith("'") and _FORMULA.match(text)
    return text.replace("'", "", 1) if is_guarded else text
