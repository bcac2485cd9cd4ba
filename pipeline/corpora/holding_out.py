"""Keeping some clips out of training, with each recording on one side. No seed and no order of rows plays a part."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..base.content_keys import key_of_texts
from ..base.wording import counted
from .corpus import Item
from .groups import FEWEST_GROUPS
from .names import AUDIO_SUFFIXES, stem_key
from .neighbours import UNLABELLED, Group, Labels, groups_by_name
from .times import Stretch, file_of, without_span

log = logging.getLogger(__name__)

HINT = "--group-column or --group-pattern says which clips are of one recording."
_FORMAT_FOLDER = re.compile(rf"(?<![^/])({'|'.join(AUDIO_SUFFIXES)})s?/", re.IGNORECASE)  # as in wav/ beside flac/
_NUMBERED = re.compile(r"\d.*")


def labels_of(items: Sequence[Item]) -> list[Labels]:
    """Return the labels that a hold-out must leave in training. Without any, the topics of names stand in.

    The `dog_` of dog_001.wav is a topic, and no recording, if its captions share a word that the others seldom have.
    """
    if any(item.labels for item in items) and 2 * len({item.labels for item in items}) <= len(items):
        return [item.labels or UNLABELLED for item in items]  # or else each clip has a sentence for a label
    starts = [_NUMBERED.sub("", item.name) for item in items]
    sizes = {start: size for start, size in Counter(starts).items() if max(len(items) / 100, 3) <= size < len(items)}
    words: dict[str, Counter[str]] = defaultdict(Counter)
    for item, start in zip(items, starts, strict=True) if sizes else ():
        words[start if start in sizes else "0"].update(set(re.findall(r"\w+", " ".join(item.texts[:1]).lower())))
    overall = sum(words.values(), Counter[str]())
    topics = {
        start
        for start, size in sizes.items()
        if any(count > max(size / 2, overall[word] * 2 / 3) for word, count in words[start].items())
    }
    return [(start,) if start in topics else UNLABELLED for start in starts]


def group_items(items: Sequence[Item], keys: Sequence[str], labels: Sequence[Labels] | None = None) -> list[Group]:
    """Return each item's group, given the keys of their content. Names are guessed from only if `labels` are given.

    A stated group comes first, and a tape is a group. A file's formats and copies join one group, and never link two,
    or a few silent files would make a single group of a whole dataset.
    """
    stems = [_stem(item.name) for item in items]
    paths = [
        _stem(str(file_of(item.source))) if isinstance(item.source, Path | Stretch) else stem
        for item, stem in zip(items, stems, strict=True)
    ]
    groups = [Group(f"/{item.group}" if item.group else path) for item, path in zip(items, paths, strict=True)]
    if labels is not None:
        unstated = [at for at, item in enumerate(items) if not item.group and without_span(item.name) == item.name]
        guessed = groups_by_name([stems[at] for at in unstated], [labels[at] for at in unstated])
        for at, group in zip(unstated, guessed, strict=True):
            groups[at] = group
    files, sizes = _linked(paths, keys), Counter(groups)
    claims = defaultdict(set)
    for item, file, group in zip(items, files, groups, strict=True):
        claims[file].add((not item.group, group))
    # A file goes to the group with the most clips of its own, and not to a folder of backups.
    own = Counter(group for file, group in zip(files, groups, strict=True) if len(claims[file]) == 1)
    best = {
        file: min((is_guess, -own[group], sizes[group], group) for is_guess, group in claimants)[-1]
        for file, claimants in claims.items()
        if len(claimants) > 1
    }
    return [best.get(file, group) for file, group in zip(files, groups, strict=True)]


def _stem(name: str) -> str:
    return _FORMAT_FOLDER.sub("", stem_key(without_span(name)))


def _linked(paths: Sequence[str], keys: Sequence[str]) -> list[str]:
    """Return one path for all that are linked by an equal key, directly or through others."""
    parents, firsts = dict[str, str](), dict[str, str]()

    def root(path: str) -> str:
        while path in parents:
            parents[path] = parents.get(parents[path], parents[path])
            path = parents[path]
        return path

    for path, key in zip(paths, keys, strict=True):
        if key and (own := root(path)) != (other := root(firsts.setdefault(key, path))):
            parents[own] = other
    return list(map(root, paths))


def describe_groups(items: Sequence[Item], groups: Sequence[Group], stated_by: str) -> str:
    """Say what the groups go by, as in "the column 'fold'". A guess comes with an example."""
    unstated = sorted((item.name, group) for item, group in zip(items, groups, strict=True) if not item.group)
    if len(unstated) < len(items):
        return stated_by + (f", and {counted(len(unstated), 'other clip')} by their names" if unstated else "")
    members = defaultdict(list)
    for name, group in unstated:
        members[group].append(name)
    if together := next((names for names in members.values() if names[0] != names[-1]), None):
        return f"their names, so that {together[0]} and {together[-1]} stay together"
    if len({group.name for group in members}) < len(members):
        return "their names, which only count up, so that neighbours are held out together"
    return "their names, in which no two seem to be of one recording"


def hold_out(
    groups: Sequence[Group], labels: Sequence[Labels], share: float, fewest: Mapping[str, int], most_labels: int = 0
) -> dict[Group, str]:
    """Assign groups to one or two splits, so that each split gets about this `share` of each label's clips.

    `fewest` gives each split the number of groups that a label must have to spare one for it. `most_labels` limits
    how many labels are covered.
    """
    contents: dict[Group, Counter[str]] = defaultdict(Counter)
    for (group, its_labels), count in Counter(zip(groups, labels, strict=True)).items():
        for label in its_labels:
            contents[group][label] += count
    members, totals = defaultdict(list), Counter[str]()
    for group in sorted(contents, key=lambda group: (key_of_texts([group.name]), group.place)):
        for label, count in contents[group].items():
            members[label].append(group)
            totals[label] += count
    rooms = {label: max(int(total * share + 0.5), 1) for label, total in totals.items()}
    all_rooms = sum(rooms.values())
    held, chosen = {split: Counter[str]() for split in fewest}, dict[Group, str]()
    groups_left, clips_left = Counter({label: len(members[label]) for label in members}), totals.copy()

    def can_spare(group: Group, split: str) -> bool:
        """Whether training keeps half of the clips or half of the groups of each of its labels."""
        return group not in chosen and all(
            len(members[label]) >= fewest[split]
            and (2 * (clips_left[label] - count) >= totals[label] or 2 * groups_left[label] - 2 >= len(members[label]))
            for label, count in contents[group].items()
        )

    def take(group: Group, split: str) -> None:
        chosen[group] = split
        held[split].update(contents[group])
        clips_left.subtract(contents[group])
        groups_left.subtract(contents[group].keys())

    covered = sorted((label for label in members if len(members[label]) > 1), key=lambda label: key_of_texts([label]))
    for label in sorted(covered[: most_labels or None], key=lambda label: len(members[label])):
        room = rooms[label]
        # Small groups come first, as many say more than one. Two splits start from the two ends of the order.
        order = [group for group in members[label] if contents[group][label] <= max(room / 8, 8)], members[label]
        for pair in (pair for some in order for pair in zip(some, reversed(some), strict=True)):
            for split, group in zip(fewest, pair, strict=False):
                fits = held[split][label] < room and all(
                    held[split][other] + count <= rooms[other] for other, count in contents[group].items()
                )
                if fits and can_spare(group, split):
                    take(group, split)
        # Where the groups are too large for the room, the smallest is taken whole all the same.
        for split in (split for split in fewest if 2 * held[split][label] < room):
            for group in sorted(members[label], key=lambda group: contents[group].total()):
                count, so_far = held[split][label], held[split].total()
                is_nearer = 2 * count < room and count * (count + contents[group][label]) < room**2
                is_modest = not so_far or so_far + contents[group].total() <= (1 if count else 2) * all_rooms
                if is_nearer and (is_modest or len(contents[group]) == 1) and can_spare(group, split):
                    take(group, split)
    return chosen


def for_validation(items: Sequence[Item], keys: Sequence[str], wanted: int) -> list[int]:
    """Return the positions of about `wanted` items, or of a tenth. There are none if all are of one recording."""
    size, labels = max(min(wanted, len(items) // 10), 1), labels_of(items)

    def choose(groups: Sequence[Group], labels: Sequence[Labels], fewest: int) -> list[int]:
        chosen = hold_out(groups, labels, size / len(items), {"validation": fewest}, wanted)
        return [position for position, group in enumerate(groups) if group in chosen]

    guessed = group_items(items, keys, labels)
    if positions := choose(guessed, labels, FEWEST_GROUPS) or choose(guessed, labels, 2):
        if len(positions) > max(3 * size, wanted):
            log.warning(
                "Holding out %s, since fewer would split a recording. %s", counted(len(positions), "clip"), HINT
            )
        return positions
    certain = group_items(items, keys)
    positions = choose(certain, labels, 2) or choose(certain, [UNLABELLED] * len(items), 2)
    if {guessed[position] for position in positions} & {guessed[at] for at in set(range(len(items))) - set(positions)}:
        log.warning("The names show no recording to spare, so validation's scores may be too high. %s", HINT)
    return positions
