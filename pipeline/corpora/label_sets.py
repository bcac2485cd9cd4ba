"""The labels of a listing's clips, and telling when a dataset and a model mean the same one."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

from .corpus import ClipId
from .labels import caption_of, words_of

ClipLabels = Mapping[ClipId, Sequence[str]]


def spellings(known: Collection[str], labels: Iterable[str]) -> dict[str, str]:
    """Give one spelling to labels that differ only in case, spacing or numbering: a `known` one, or else the first."""
    spelt, by_key = {}, {_key(label): label for label in sorted(known, reverse=True)}
    for label in labels:
        spelt[label] = label if label in known else by_key.setdefault(_key(label), label)
    return spelt


def meanings(phrases: Mapping[str, Sequence[str]], labels: Iterable[str]) -> dict[str, str]:
    """Return `spellings` in which a known label's phrase stands for that label, as in a track that `caption` wrote."""
    meant = {_key(phrase): label for label in phrases for phrase in phrases[label]}
    spelt = spellings(phrases, labels)
    return {label: name if name in phrases else meant.get(_key(label), name) for label, name in spelt.items()}


def spelt_as(known: Collection[str], labels: ClipLabels) -> dict[ClipId, list[str]]:
    """Return the clips' labels in the `known` spellings, so that "Dog bark" becomes dog_bark."""
    spelt = spellings(known, distinct(labels.values()))
    return {clip: list(dict.fromkeys(spelt[label] for label in names)) for clip, names in labels.items()}


def are_captioned(texts: Mapping[ClipId, Sequence[str]], labels: ClipLabels) -> bool:
    """Whether any of these clips has a real caption, and not only the words of its labels."""
    described = (clip for clip in texts if clip not in labels or labels[clip])  # "nocall" is no caption either
    return any(tuple(texts[clip]) != caption_of(labels.get(clip, ())) for clip in described)


def distinct(groups: Iterable[Iterable[str]]) -> list[str]:
    return sorted({label for group in groups for label in group})


def _key(label: str) -> str:
    """Drop what only separates words. Signs stay, as in C# or A-."""
    return re.sub(r"\s|(?<=\w)-(?=\w)", "", unicodedata.normalize("NFKC", words_of(label)).casefold().rstrip("."))
