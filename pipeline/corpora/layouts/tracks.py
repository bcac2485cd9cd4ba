"""Labels along a recording: Audacity's label tracks, Raven's selection tables, and tables named after their audio."""

import logging
from collections import defaultdict
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path

from ...base.errors import AacpipeError
from ...base.wording import counted
from ..audio_files import find_audio, unlisted_audio, with_audio
from ..clips import SILENCE, ClipList, Home
from ..corpus import ClipId, Corpus, passed_over, passed_over_files
from ..discovery import Location, unread_texts
from ..label_columns import without_unlikely
from ..labels import class_folder_items, labels_caveat
from ..names import is_audio_name, name_key
from ..splits import DEFAULT_SPLIT, split_of_folder
from ..times import are_lengths, seconds_in
from ..track_files import AUDACITY, Track, recording_of
from .audio_folder import class_items

log = logging.getLogger(__name__)


def recognise_if_named(location: Location) -> list[Track]:
    """Recognise tracks if the user names a file or a label column, which then counts before any table."""
    return recognise(location) if location.options.label_column or not location.path.is_dir() else []


def recognise(location: Location) -> list[Track]:
    """Return the tracks that a folder holds, or the one that was named."""
    tracks, problems = location.tracks
    if location.path in problems:
        raise problems[location.path]
    stems = defaultdict(set)
    for file in find_audio(location.audio, location.folders) if tracks else ():
        stems[file.parent].add(file.stem)
    tracks = [_placed(location, track, stems[track.table.path.parent]) for track in tracks]
    return [] if tracks and location.path.is_dir() and _are_stray(location, tracks) else tracks


def read(location: Location, tracks: list[Track]) -> Corpus:
    tracks, findings = without_unlikely(_with_lengths(tracks))
    clips, recordings = ClipList(findings=findings), _recordings(location, [one for one in tracks if one.may_run_on])
    files = {(item.split, item.name): item.source for item in recordings.items if isinstance(item.source, Path)}
    for track in tracks:
        labelled = [(number, cells) for number, cells in track.table.rows if cells[3].strip() != SILENCE]
        if verdicts := len(track.table.rows) - len(labelled):
            findings.append(passed_over(f"{counted(verdicts, 'row')} of {track.table.path}", "a verdict is no label"))
        if not track.table.rows:
            clips.add_tape(track.home, track.recording)
        elif location.options.whole_files:
            clips.add_table(replace(track.with_rows(labelled), times=None), track.home)
        else:
            clips.add_table(_within_files(location, track.with_rows(labelled), files), track.home)
    corpus = with_audio(location, tracks[0].layout, clips, location.audio)
    if location.path.is_dir():
        corpus = corpus.with_findings(unread_texts(location, {track.table.path for track in tracks}))
        if untracked := unlisted_audio(corpus):
            corpus = corpus.with_findings(
                [passed_over_files(untracked, "it has no label track. If nothing sounds in it, save an empty one")]
            )
    return replace(corpus, caveat=labels_caveat(corpus.items) if corpus.items else "")


def _placed(location: Location, track: Track, stems_beside: set[str]) -> Track:
    """Give a track its split, and each row its recording, which is looked for in the track's folder first."""
    table, steps = track.table, track.table.path.relative_to(location.root).parts[:-1]
    split = next(filter(None, map(split_of_folder, steps)), DEFAULT_SPLIT)
    folder, recording = "".join(f"{step}/" for step in steps), recording_of(table.path, stems_beside)
    below = location.folders.at(str(table.path.parent)).subfolders

    def full_name(name: str) -> str:
        top, slash, _ = name_key(name).partition("/")
        return name if slash and top not in (*below, "..") else folder + (name or recording)

    rows = [(number, [full_name(name), *cells]) for number, (name, *cells) in table.rows]
    home = Home(split, (str(location.audio),), "", lambda key: (key, key.removeprefix(name_key(folder))))
    return replace(track.with_rows(rows), home=home, recording=folder + recording)


def _recordings(location: Location, tracks: list[Track]) -> Corpus:
    """Return the whole recordings that some tracks are of."""
    recordings = ClipList()
    for track in tracks:
        for name in set(track.table.cells(0)):
            recordings.clip(track.home, name)
    return with_audio(location, "", recordings, location.audio)


def _are_stray(location: Location, tracks: list[Track]) -> bool:
    """Whether these are a few tracks among class folders, or numbers that are about something else than the audio."""
    corpus = _recordings(location, tracks)
    tracked, untracked = {item.source for item in corpus.items if item.source}, unlisted_audio(corpus)
    if not corpus.items:  # every track is empty
        return bool(class_items(location, find_audio(location.audio, location.folders)))
    if len(untracked) <= len(tracked):
        return False
    return not tracked or bool(
        class_folder_items({file.relative_to(location.audio).as_posix(): file for file in untracked})
    )


def _with_lengths(tracks: list[Track]) -> list[Track]:
    """Read the second number of rows without a header as a duration, where it can't be the end."""
    numbers = [track.numbers if track.layout == AUDACITY else [] for track in tracks]
    pooled = [pair for pairs in numbers for pair in pairs]
    is_usual = any(map(are_lengths, numbers)) and are_lengths(pooled)
    longest = max((second for start, second in pooled if second < start), default=0)

    def decided(track: Track, pairs: list[tuple[float, float]]) -> Track:
        # A track of a few early sounds reads both ways, so it follows the others.
        follows = is_usual and pairs and all(second < start or start <= longest for start, second in pairs)
        if track.times and (follows or are_lengths(pairs)):
            return replace(track, layout="tracks of starts and durations", times=replace(track.times, is_length=True))
        return track

    return list(map(decided, tracks, numbers))


def _within_files(location: Location, track: Track, recordings: dict[ClipId, Path]) -> Track:
    """Make times that run on through a sequence of files, as Raven's do, count from the start of their own file."""
    starts = defaultdict(list)
    for _, (name, start, *_) in track.table.rows if track.may_run_on else ():
        if (seconds := seconds_in(start)) is not None:
            starts[name].append(seconds)
    names = sorted(starts, key=lambda name: min(starts[name]))
    if not names or any(max(starts[name]) >= min(starts[following]) for name, following in pairwise(names)):
        return track  # its times start anew in each file
    files = {name: file for name in names if (file := recordings.get((track.home.split, name)))}
    offsets = _offsets(location, track, {files.get(name): starts[name] for name in names})

    def shifted(name: str, cell: str) -> str:
        seconds = seconds_in(cell)
        return cell if seconds is None or name not in files else f"{max(seconds - offsets.get(files[name], 0), 0):f}"

    rows = track.table.rows
    return track.with_rows(
        [(at, [row[0], *(shifted(row[0], cell) for cell in row[1:3]), *row[3:]]) for at, row in rows]
    )


def _offsets(location: Location, track: Track, starts: dict[Path | None, list[float]]) -> dict[Path, float]:
    """Return where each file starts in the sequence, given the starts of each file's selections, the earliest first."""
    listed, lacks = list(filter(None, starts)), f"{track.table.path} has no 'File Offset (s)'"
    is_one_file = len(set(track.table.cells(0))) == 1
    lengths = {file: _length(file) for file in listed}
    if None in starts or not all(lengths.values()):
        if not is_one_file:
            log.warning("%s and its files' lengths are unknown, so its times are taken to start anew in each.", lacks)
        return {}

    def fitting(sequence: list[Path]) -> dict[Path, float]:
        offsets = dict(zip(sequence, accumulate(map(lengths.__getitem__, sequence), initial=0.0), strict=False))
        fits = all(-1e-3 <= start - offsets[file] < lengths[file] for file in listed for start in starts[file])
        return {file: offsets[file] for file in listed} if fits else {}

    if is_one_file and fitting(listed):
        return {}
    # A file without selections is not in the table, but may well be in the sequence.
    folders = {file.parent for file in listed}
    beside = sorted({*listed, *(file for top in folders for file in location.folders.files(top, is_audio_name, 0))})
    lengths |= {file: _length(file) for file in beside if file not in lengths}
    readings = [offsets for offsets in (fitting(listed), fitting(beside)) if offsets]
    if readings and readings[0] == readings[-1]:
        return readings[0]
    if is_one_file or (not readings and all(max(starts[file]) < lengths[file] for file in listed)):
        return {}
    raise AacpipeError(
        f"{lacks}, and its times run on through a sequence of files whose order or lengths are in doubt. "
        "Add the measurement File Offset in Raven, or pass --whole-files to label each file as a whole."
    )


def _length(recording: Path) -> float:
    """Return the seconds that a recording's header states, or 0 if they can't be read."""
    try:
        import soundfile

        with recording.open("rb") as file:
            return float(soundfile.info(file).duration)
    except (ImportError, OSError, RuntimeError):  # training may have no audio package
        return 0
