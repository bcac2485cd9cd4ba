"""Numbers, lists and tables as text for people."""

import re
from collections.abc import Sequence

SHOWN = 10


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds >= 2 * 3600:
        return counted(round(seconds / 3600), "hour")
    if seconds >= 2 * 60:
        return counted(round(seconds / 60), "minute")
    return counted(max(round(seconds), 1), "second")


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return a table's lines, with the first column flush left and the others flush right."""
    label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([label.ljust(label_width), *map(str.rjust, cells, widths)]).rstrip() for label, *cells in rows]


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    header, *body = rows
    return "\n".join(f"| {' | '.join(map(plain_markdown, row))} |" for row in [header, ["---"] * len(header), *body])


def plain_markdown(text: str) -> str:
    """Escape a text so that Markdown shows it as it is, on one line."""
    return re.sub(r"[\\`*\[\]<>|&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def some_of(names: Sequence[str], separator: str = ", ") -> str:
    """Return the first names on one line, with "..." for any others."""
    return separator.join([*names[:SHOWN], "..."] if names[SHOWN:] else names)


def first_few(problems: Sequence[object], rest_in: object = None) -> str:
    """Return an indented line for each of the first problems, and one that says where the others are."""
    lines = [f"  {problem}" for problem in problems[:SHOWN]]
    if len(problems) > SHOWN:
        lines.append(f"  ... and {len(problems) - SHOWN:,} more" + (f", listed in {rest_in}" if rest_in else ""))
    return "\n".join(lines)
