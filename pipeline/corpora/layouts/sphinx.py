"""Speech in CMU Sphinx's layout, as AN4 has it: etc/NAME_SPLIT.fileids and .transcription, and audio below wav/."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ...base.errors import AacpipeError
from ...base.tasks import SPEECH
from ...tables.text_files import read_lines
from ..audio_files import with_audio
from ..clips import ClipList, Home
from ..corpus import Corpus, Finding
from ..discovery import Location
from ..splits import DEFAULT_SPLIT, in_order_of_use, split_in

_TRANSCRIPT = re.compile(r"(?:<s>)?(?P<words>.*?)(?:</s>)? ?\((?P<utterance>[^()]+)\)")


def recognise(location: Location) -> list[str]:
    """Return the names of the transcriptions in etc/."""
    names = location.folders.at(str(location.path / "etc")).visible_files()
    return sorted(name for name in names if name.endswith(".transcription"))


def read(location: Location, names: list[str]) -> Corpus:
    etc, splits = location.path / "etc", {split_in(name) or DEFAULT_SPLIT: name for name in names}
    if len(splits) < len(names):
        raise AacpipeError(f"{etc} holds {', '.join(names)}. Name each after a split of its own.")
    audio, clips = location.path / (location.options.audio_dir or "wav"), ClipList()
    for split in in_order_of_use(splits):
        for where, file_id, words in _transcripts(etc / splits[split]):
            clips.clip(Home(split, (str(audio),)), file_id).texts = (words,) if words else ()
            if not words:
                clips.findings.append(Finding("empty line", split, file_id, f"{where}; the clip has no transcript"))
    return with_audio(location, "Sphinx", clips, audio, SPEECH)


def _transcripts(path: Path) -> Iterator[tuple[str, str, str]]:
    """Yield the line, file and words of each utterance. They are joined by its id, so a lost line shifts no others."""
    ids, by_id = path.with_suffix(".fileids"), defaultdict(list)
    for number, line in enumerate(read_lines(path), start=1):
        if match := _TRANSCRIPT.fullmatch(line):
            by_id[match["utterance"]].append((f"{path}, line {number}", match["words"].strip()))
        elif line:
            raise AacpipeError(f"{path}, line {number} does not end in its utterance's id, as in 'GO (an409-fcaw-b)'.")
    for number, file_id in enumerate(read_lines(ids), start=1):
        steps = file_id.split("/")
        endings = ("/".join(steps[first:]) for first in range(len(steps)))  # an id may leave out any of its folders
        if transcripts := next(filter(None, map(by_id.get, endings)), None):
            where, words = transcripts.pop(0)  # speakers' folders may reuse an id, and then the order decides
            yield where, file_id, words
        elif file_id:
            raise AacpipeError(f"{ids}, line {number}: {path.name} has no transcript of {file_id}. Add or remove it.")
    if left := next((transcripts[0][0] for transcripts in by_id.values() if transcripts), None):
        raise AacpipeError(f"{left}: {ids.name} lists no file for this transcript. Add the one, or remove the other.")
