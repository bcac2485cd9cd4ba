"""How each clip is played: from a small copy inside the page, or from its file."""

import io
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, product
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import quote

import numpy as np
import soundfile
import soxr

from ...pipeline.audio.decoding import Audio
from ...pipeline.audio.stretches import Source, for_each_recording
from ...pipeline.base.atomic import publish
from ...pipeline.base.errors import AacpipeError, InputError
from ...pipeline.base.progress import with_progress
from ...pipeline.base.settings import fingerprint
from ...pipeline.base.wording import counted
from ...pipeline.base.workers import Outcome
from ...pipeline.corpora.corpus import ClipId
from ...pipeline.corpora.times import Stretch, file_of

log = logging.getLogger(__name__)

AudioChoice = Literal["auto", "embed", "link", "none"]

EMBEDDED_MINUTES = 60  # what "auto" embeds at most: about 19 MB of the page
BROWSERS_PLAY = frozenset({".wav", ".mp3", ".flac", ".ogg", ".oga", ".opus", ".m4a", ".aac", ".mp4", ".webm"})

RATE = 22_050  # Hz; the band that the default features cover
LONGEST_SECONDS = 120
_FRAME_SAMPLES = 576
_LEVEL = 0.85  # of compression, which gives 32 kbit/s at this rate


@dataclass(frozen=True)
class Sound:
    mp3: dict[ClipId, bytes] = field(default_factory=dict)
    excerpts: dict[ClipId, int] = field(default_factory=dict)  # seconds, where the MP3 is only the clip's start
    links: dict[ClipId, str] = field(default_factory=dict)
    starts: dict[ClipId, float] = field(default_factory=dict)  # seconds, where a link is to more than the clip
    silences: dict[ClipId, str] = field(default_factory=dict)  # why a clip has no player
    notes: list[str] = field(default_factory=list)


def gather_sound(
    seconds: Mapping[ClipId, float | None],
    sources: Mapping[ClipId, Source],
    keys: Mapping[ClipId, str],
    choice: AudioChoice,
    *,
    page: Path,
    cache: Path,
    jobs: int | None,
) -> Sound:
    """`seconds` has every clip, and `sources` and their content `keys` those whose files are there."""
    if choice == "none":
        return Sound(notes=["The audio was left out, so there are no players."])
    if not sources:
        return Sound(notes=["The audio files are gone, so there are no players."])

    sound = Sound(silences={clip: "its file is gone" for clip in seconds if clip not in sources})
    embedded = _to_embed(seconds, sources, choice)
    outcomes = cached_mp3s(cache, {sources[clip]: keys.get(clip, "") for clip in embedded}, jobs)
    for clip, path in sources.items():
        if path not in outcomes:
            sound.links[clip] = _link(file_of(path), page)
            if isinstance(path, Stretch):
                sound.starts[clip] = path.span.start
        elif mp3 := outcomes[path].result:
            sound.mp3[clip] = mp3.content
            if mp3.is_cut:
                sound.excerpts[clip] = LONGEST_SECONDS
        else:
            log.warning("There is no player for %s: %s.", path, outcomes[path].problem)
            sound.silences[clip] = outcomes[path].problem
    sound.notes.extend(_notes(sound, choice))
    return sound


class Mp3(NamedTuple):
    content: bytes
    is_cut: bool  # the recording goes on after LONGEST_SECONDS


def cached_mp3s(cache: Path, keys: Mapping[Source, str], jobs: int | None) -> dict[Source, Outcome[Source, Mp3]]:
    """Encoding is by far the slowest part of a report, and the next run is reported on the same clips."""

    def place(source: Source, is_cut: bool) -> Path:
        return cache / f"{fingerprint([keys[source], RATE, LONGEST_SECONDS, _LEVEL])}{'-cut' if is_cut else ''}.mp3"

    outcomes: dict[Source, Outcome[Source, Mp3]] = {}
    for source, is_cut in product(keys, (False, True)):
        with suppress(OSError):
            outcomes[source] = Outcome(source, Mp3(place(source, is_cut).read_bytes(), is_cut))
    pending = [source for source in keys if source not in outcomes]
    for outcome in with_progress(for_each_recording(encode_mp3, pending, jobs), "Encoding", len(pending)):
        outcomes[outcome.path] = outcome
        if mp3 := outcome.result:
            with suppress(AacpipeError):  # a cache that can't be written only costs time
                publish(place(outcome.path, mp3.is_cut), mp3.content)
    return outcomes


def encode_mp3(audio: Audio) -> Mp3:
    """Every browser plays MP3, and at a constant bit rate its size is known beforehand."""
    blocks, count = [], 0
    most = LONGEST_SECONDS * audio.sample_rate
    for block in audio.blocks:
        blocks.append(block)
        count += len(block)
        if count > most:
            break
    samples = np.concatenate(blocks)[:most]
    samples = soxr.resample(samples / max(np.abs(samples).max(), 1), audio.sample_rate, RATE)  # floats can be too loud
    samples = np.pad(samples, (0, max(_FRAME_SAMPLES - len(samples), 0)))  # of less, nothing might be written
    buffer = io.BytesIO()
    try:
        soundfile.write(buffer, samples, RATE, format="MP3", bitrate_mode="CONSTANT", compression_level=_LEVEL)
    except soundfile.SoundFileError as error:
        raise InputError(audio.origin, "this libsndfile can't encode it as MP3") from error
    return Mp3(buffer.getvalue(), count > most)


def _to_embed(
    seconds: Mapping[ClipId, float | None], sources: Mapping[ClipId, Source], choice: AudioChoice
) -> list[ClipId]:
    if choice == "link":
        return []
    minutes = {clip: min(seconds[clip] or LONGEST_SECONDS, LONGEST_SECONDS) / 60 for clip in sources}
    if choice == "embed" or sum(minutes.values()) <= EMBEDDED_MINUTES:
        return list(sources)
    # A link is of no use for these, so they get what room there is.
    unplayable = [clip for clip, path in sources.items() if file_of(path).suffix.lower() not in BROWSERS_PLAY]
    totals = accumulate(minutes[clip] for clip in unplayable)
    return [clip for clip, total in zip(unplayable, totals, strict=True) if total <= EMBEDDED_MINUTES]


def _link(source: Path, page: Path) -> str:
    """Relative, so that the page and the dataset can move together. Browsers too resolve ".." by the spelling."""
    try:
        relative = Path(os.path.relpath(source, page.parent))
    except ValueError:  # another drive
        return source.absolute().as_uri()
    return "./" + quote(os.fsencode(relative.as_posix()))


def _notes(sound: Sound, choice: AudioChoice) -> Iterator[str]:
    if sound.mp3:
        yield f"The audio of {counted(len(sound.mp3), 'clip')} is in the page, as small mono MP3."
    if sound.excerpts:
        yield f"For {counted(len(sound.excerpts), 'long clip')}, that is the first {LONGEST_SECONDS} seconds."
    if sound.links:
        yield (
            f"The audio of {counted(len(sound.links), 'clip')} is linked, "
            "and plays only while the page keeps its place relative to the files."
        )
        if choice == "auto":
            yield f"It lasts over {EMBEDDED_MINUTES} minutes in all; --audio embed puts it in the page anyway."
    if sound.silences:
        yield f"There is no player for {counted(len(sound.silences), 'clip')} without usable audio."
