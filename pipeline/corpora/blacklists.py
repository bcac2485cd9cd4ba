"""Lists of clips to leave out, as WavCaps has of those that are in other datasets' test splits."""

import json
from collections.abc import Sequence
from pathlib import Path

from ..base.errors import AacpipeError
from ..base.wording import counted
from ..tables.text_files import read_bytes, read_lines
from .clips import Clip, ClipList
from .corpus import ClipId, passed_over
from .names import stem_key
from .wavcaps import subset_in


def without_blacklisted(clips: ClipList, wanted: Sequence[str], offered: Sequence[Path]) -> None:
    """Drop the clips on the `wanted` lists. A list that is only `offered` gets a finding, if it names any that stay."""
    for path in map(Path, wanted):
        dropped = _listed(clips, path)
        for key in dropped:
            del clips.clips[key]
        clips.findings.append(passed_over(counted(len(dropped), "clip"), f"listed in {path}"))
    for path in offered:
        try:
            listed = _listed(clips, path)
        except AacpipeError as error:  # nobody has asked for it
            clips.findings.append(passed_over(path, str(error).replace(str(path), "it")))
            continue
        if listed:
            advice = (
                f"{counted(len(listed), 'clip')} that it lists will be used. Pass it as --blacklist to leave them out"
            )
            clips.findings.append(passed_over(path, advice))


def _listed(clips: ClipList, path: Path) -> list[ClipId]:
    """The file has a name a line, or in JSON a list of names, or such a list for each of WavCaps' subsets."""
    try:
        names = json.loads(read_bytes(path)) if path.suffix.lower() == ".json" else read_lines(path)
        lists = names if isinstance(names, dict) else {"": names}
        if any(isinstance(name, list | dict) for own in lists.values() for name in own):
            raise TypeError
        stems = {subset.lower(): {stem_key(str(name)) for name in own} for subset, own in lists.items()}
    except (ValueError, TypeError, RecursionError) as error:
        raise AacpipeError(f"{path} is no list of names. Give one a line, or a JSON list.") from error

    def is_listed(clip: Clip) -> bool:
        own_subset = (subset_in(clip.group) or "").lower()  # the subsets number their clips alike
        stem = stem_key(clip.name.removeprefix(f"{clip.group}/"))
        return any(stem in own and (not own_subset or own_subset.startswith(subset)) for subset, own in stems.items())

    return [key for key, clip in clips.clips.items() if is_listed(clip)]
