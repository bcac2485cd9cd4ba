"""Joining a file's predictions to the references by name, and reporting whatever does not pair up."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.wording import SHOWN, counted, first_few
from ...pipeline.corpora.captions import match_names
from ...pipeline.corpora.names import name_key
from ...pipeline.tables.problems import scratch_list

log = logging.getLogger(__name__)


def match_predictions(
    rows: Sequence[tuple[str, str]], clips: Collection[str], *, source: object, partial: bool
) -> dict[str, str]:
    """Return the captions of `source` under the names in `clips`.

    What would change the score is an error: two captions for one clip, or none unless `partial` allows it.
    What would not is a warning: a repeated row, or a clip without references.
    """
    captions: dict[str, list[str]] = defaultdict(list)
    for name, caption in rows:
        captions[name_key(name)].append(caption)
    keys = _pair_names(captions, clips, source)
    matched = set(keys.values())
    extra = [key for key in captions if key not in matched]
    missing = [clip for clip in clips if clip not in keys]
    repeated = [clip for clip, key in keys.items() if len(captions[key]) > 1]
    conflicting = [clip for clip in repeated if len(set(captions[keys[clip]])) > 1]

    if not rows:
        raise AacpipeError(f"{source} holds no predictions. It needs a file_name,caption_predicted row for each clip.")
    if not keys:
        raise AacpipeError(
            f"No name in {source} is among the references. Its first is {rows[0][0]!r}, and theirs is "
            f"{next(iter(clips))!r}. Check that both files are of the same split."
        )
    if extra:
        log.warning("%s has %s without references, not scored:\n%s", source, _clips(extra), _listed(extra))
    errors = []
    if conflicting:
        errors.append(
            f"{source} has duplicate rows with different captions for {_clips(conflicting)}. "
            f"Keep one row a clip:\n{_listed(conflicting)}"
        )
    if missing and not partial:
        errors.append(
            f"{source} is missing {len(missing):,} of the {_clips(clips)} that have references. "
            f"Add them, or pass --partial to score the others alone:\n{_listed(missing)}"
        )
    if errors:
        raise AacpipeError("\n".join(errors))
    if repeated:
        log.warning("%s has duplicate rows for %s, counted once:\n%s", source, _clips(repeated), _listed(repeated))
    if missing:
        message = "%s is missing %s, so its scores cannot be set beside any of the whole split:\n%s"
        log.warning(message, source, _clips(missing), _listed(missing))
    return {clip: captions[key][0] for clip, key in keys.items()}


def _pair_names(predicted: Collection[str], clips: Collection[str], source: object) -> dict[str, str]:
    """Map clips to predicted names, and say so where the two are spelt differently."""
    pairs = {clip: name for name, clip in match_names(predicted, clips).items()}
    if loose := {clip: name for clip, name in pairs.items() if name != name_key(clip)}:
        clip, name = next(iter(loose.items()))
        message = "%s names %s with another folder, suffix or spelling. Taking %r for %r, and so on."
        log.warning(message, source, _clips(loose), name, clip)
    return pairs


def _clips(names: Collection[str]) -> str:
    return counted(len(names), "clip")


def _listed(names: Sequence[str]) -> str:
    rest_in = scratch_list(["file_name"], [[name] for name in names]) if len(names) > SHOWN else None
    return first_few(names, rest_in)
