"""How each clip is played: from a small copy inside the page, or from its file."""

import io
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Literal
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
from ...pipeline.workspace.dataset import Dataset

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
    dataset: Dataset, seconds: Mapping[ClipId, float | None], choice: AudioChoice, *, page: Path, jobs: int | None
) -> Sound:
    """Embed or link each clip of `seconds`, which holds their lengths where those are known."""
    sources = {clip: dataset.files[clip] for clip in seconds if clip in dataset.files}
    if choice == "none":
        return Sound(notes=["The audio was left out, so there are no players."])
    if not sources:
        return Sound(notes=["The audio files are gone, so there are no players."])

    sound = Sound(silences={clip: "its file is gone" for clip in seconds if clip not in sources})
    keys = {sources[clip]: dataset.listing.keys.get(clip, "") for clip in _to_embed(seconds, sources, choice)}
    outcomes = cached_mp3s(dataset.artifacts.cache / "mp3", keys, jobs)
    for clip, path in sources.items():
        if path not in outcomes:
            sound.links[clip] = _link(file_of(path), page)
            if isinstance(path, Stretch):
                sound.starts[clip] = path.span.start
        elif mp3 := outcomes[path].result:
            sound.mp3[clip] = mp3
            if round(seconds[clip] or 0) > LONGEST_SECONDS:  # the length is known only to within a frame
                sound.excerpts[clip] = LONGEST_SECONDS
        else:
            log.warning("There is no player for %s: %s.", path, outcomes[path].problem)
            sound.silences[clip] = outcomes[path].problem
    sound.notes.extend(_notes(sound, choice))
    return sound


def cached_mp3s(cache: Path, keys: Mapping[Source, str], jobs: int | None) -> dict[Source, Outcome[Source, bytes]]:
    """Return each source as MP3, cached by its content key. Encoding is by far the slowest part of a report."""
    files = {source: cache / f"{fingerprint([key, RATE, LONGEST_SECONDS, _LEVEL])}.mp3" for source, key in keys.items()}
    outcomes: dict[Source, Outcome[Source, bytes]] = {}
    for source, file in files.items():
        with suppress(OSError):
            outcomes[source] = Outcome(source, file.read_bytes())
    pending = [source for source in keys if source not in outcomes]
    for outcome in with_progress(for_each_recording(encode_mp3, pending, jobs), "Encoding", len(pending)):
        outcomes[outcome.path] = outcome
        if outcome.result:
            with suppress(AacpipeError):  # a cache that can't be written only costs time
                publish(files[outcome.path], outcome.result)
    return outcomes


def encode_mp3(audio: Audio) -> bytes:
    """Encode a recording's start as MP3, which every browser plays. A constant bit rate makes its size foreseeable."""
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
    return buffer.getvalue()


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
    """Return a relative URL, so that page and dataset can move together. Browsers too resolve ".." by spelling."""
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
