"""Guessing from their names which clips are pieces of one recording.

Names are cut into words and numbers, and sorted into a tree by those. A branch is one group unless it is too large to
be a recording, so names part where they first differ. No scheme of naming is known in advance.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from statistics import median
from typing import NamedTuple

_TOKEN = re.compile(r"[^\W\d_]*\d{1,18}|[^\W\d_]+")  # as in 101415, rec7 and dog
_DIGITS = "0123456789"
_DATE = re.compile(r"(19|20)\d\d((0\d|1[0-2])[0-3]\d)?")
_ID_DIGITS = 4  # a shorter number may as well count folds, sites or pieces
_USUAL_PIECES, _MOST_PIECES = 100, 5000  # of one recording, at most
_MUCH, _NEARLY_ALL = 1 / 3, 0.8  # shares of the clips
_WIDEST_STEP = 2  # between the numbers of a series, from which a file may be missing

Labels = tuple[str, ...]
UNLABELLED = ("",)


class Group(NamedTuple):
    """Clips that stay together. A long numbered series may be cut anywhere, so each `place` in it is a group."""

    name: str
    place: int = 0


class _Name(NamedTuple):
    tokens: tuple[str, ...]  # the last is empty
    labels: Labels
    position: int


def groups_by_name(stems: Sequence[str], labels: Sequence[Labels]) -> list[Group]:
    """Return the group of each name. A clip's labels are no part of its name, as a recording may hold several."""
    patterns = cache(lambda label: re.compile(rf" {' '.join(_TOKEN.findall(label.casefold()))}(?= )"))
    names = []
    for position, (stem, its_labels) in enumerate(zip(stems, labels, strict=True)):
        text = f" {' '.join(_TOKEN.findall(stem.casefold()))} "
        for label in its_labels:
            text = text if label.isdigit() else patterns(label).sub("", text)  # a number may be the recording's too
        names.append(_Name((*text.split(), ""), its_labels, position))
    totals, groups = Counter(labels), dict[int, Group]()
    pending = [_branches(sorted(names))] if names else []
    while pending:
        depth, branches = pending.pop()
        lone = []
        for branch in branches:
            if branch[0].tokens == branch[-1].tokens:
                lone += branch
            elif _holds_several_recordings(branch, depth, totals):
                pending.append(_branches(branch))
            else:
                groups |= dict.fromkeys((name.position for name in branch), _group_of(branch[0], depth))
        for series in _series(lone, depth):
            group = _group_of(series[0], depth)
            if len(series) > min(_USUAL_PIECES, totals[series[0].labels] / 3):
                whole = f"{group.name}/{series[0].labels}"
                groups |= {name.position: Group(whole, _numbered(name.tokens[depth])[1] + 1) for name in series}
            else:
                groups |= dict.fromkeys((name.position for name in series), group)
    groups |= _by_inner_ids(names, groups)
    return [groups[position] for position in range(len(names))]


def _by_inner_ids(names: list[_Name], groups: dict[int, Group]) -> dict[int, Group]:
    """Group by a long number within the names, if their starts tear most such ids apart, as in 0.6_31_XC50412."""
    members = defaultdict(list)
    for name in names:
        ids = (token for token in name.tokens if _numbered(token)[1] >= 10 ** (_ID_DIGITS - 1))
        if token := next((token for token in ids if not _DATE.fullmatch(token)), None):
            members[token].append(name.position)
    torn = sum(len(positions) for positions in members.values() if len({groups[at] for at in positions}) > 1)
    numbers = {_numbered(token)[1] for token in members}
    # The offsets of pieces recur too, but they count up, or are multiples of one step.
    if 2 * torn <= len(names) or math.gcd(*numbers) > 1 or max(numbers) - min(numbers) < _WIDEST_STEP * len(numbers):
        return {}
    of_others = {name.position: max(name.tokens, key=_digits) for name in names}  # an id may happen to be short
    ids_at = of_others | {position: token for token, positions in members.items() for position in positions}
    return {position: Group(f"#{token}") for position, token in ids_at.items() if _digits(token)}


def _group_of(name: _Name, depth: int) -> Group:
    return Group(" ".join(name.tokens[: depth + 1]))


def _branches(names: list[_Name]) -> tuple[int, list[list[_Name]]]:
    """Return the depth at which sorted names first differ, and the names with each token there."""
    pairs = enumerate(zip(names[0].tokens, names[-1].tokens, strict=False))
    depth = next(depth for depth, (first, last) in pairs if first != last or not first)
    branches = defaultdict(list)
    for name in names:
        branches[name.tokens[depth]].append(name)
    return depth, list(branches.values())


def _holds_several_recordings(names: list[_Name], depth: int, totals: Counter[Labels]) -> bool:
    """Whether names that start alike are a fold, a site or a class, and not the pieces of one recording."""
    size, (fork, branches) = len(names), _branches(names)
    if size > min(_MOST_PIECES, _NEARLY_ALL * totals.total()):
        return True
    share = size / sum(totals[labels] for labels in {name.labels for name in names})  # of its labels' clips
    shared, following = names[0].tokens[depth:fork], [branch[0].tokens[fork] for branch in branches]
    is_nested = any(branch[0].tokens != branch[-1].tokens for branch in branches)  # its branches fork again
    dates = set(filter(_DATE.fullmatch, shared))
    id_digits = max(0 if token in dates else _digits(token) for token in shared)
    is_short = id_digits < _ID_DIGITS

    is_followed_by_ids = is_nested and median(map(_digits, following)) >= max(id_digits + 1, _ID_DIGITS)
    if is_followed_by_ids:  # the 1 of 1-100032-A
        return bool(dates) or share > 0.1 or size > _USUAL_PIECES
    is_a_code = is_short and all(map(str.isdecimal, shared)) and share > (_MUCH if is_nested else _NEARLY_ALL)
    if is_a_code:  # the class's 0 of 0_jackson_1
        return True
    if any(map(_digits, shared)):  # the 101415 of 101415-3-0-2, or the site1 of site1_rec7_chunk10
        return is_nested and is_short and size >= min(5 * _USUAL_PIECES, totals.total() / 2)
    is_followed_by_pieces = not is_nested and all(_digits(token) or len(token) < 2 for token in following)
    if is_followed_by_pieces:  # the monday of monday_07
        return share > _NEARLY_ALL
    is_title = 2 * sum(token.isalpha() and len(token) > 1 for token in following) > len(following)
    if is_title and names[0].labels == UNLABELLED:  # without labels, nothing else keeps some "Cat ..." in training
        return size > 2
    return share > _MUCH or size > _USUAL_PIECES


def _series(names: list[_Name], depth: int) -> Iterator[list[_Name]]:
    """Yield the runs of names that have the same labels, and that count up at this depth."""
    series: list[_Name] = []
    last = None
    for labels, (word, number), name in sorted((name.labels, _numbered(name.tokens[depth]), name) for name in names):
        if last and (last[:2] != (labels, word) or number - last[2] > _WIDEST_STEP):
            yield series
            series = []
        series.append(name)
        last = labels, word, number
    yield from filter(None, [series])


def _numbered(token: str) -> tuple[str, int]:
    """Split "rec7" into its word and its number. Single letters count up too."""
    word = token.rstrip(_DIGITS)
    return ("a", ord(token)) if len(token) == 1 and word else (word, int(token[len(word) :] or 0))


def _digits(token: str) -> int:
    return len(token) - len(token.rstrip(_DIGITS))
