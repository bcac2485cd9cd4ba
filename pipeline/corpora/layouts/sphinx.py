"""Speech in CMU Sphinx's layout, as AN4 has it: etc/NAME_SPLIT.fileids and .transcription, and audio below wav/."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...base.errors import AacpipeError
from ...base.tasks import SPEECH
from ...tables.text_files import read_lines
from ..audio_files import located
from ..clips import ClipList, Home
from ..columns import TableOptions
from ..corpus import Corpus, Finding
from ..folders import Folders
from ..splits import DEFAULT_SPLIT, in_order_of_use, split_in

_TRANSCRIPT = re.compile(r"(?:<s>)?(?P<words>.*?)(?:</s>)? ?\((?P<utterance>[^()]+)\)")


def read_sphinx(root: Path, folders: Folders, options: TableOptions) -> Corpus | None:
    names = [name for name in folders.at(str(root / "etc")).visible_files() if name.endswith(".transcription")]
    splits = {split_in(name) or DEFAULT_SPLIT: name for name in names}
    if not splits:
        return None
    if len(splits) < len(names):
        raise AacpipeError(f"{root / 'etc'} holds {', '.join(sorted(names))}. Name each after a split of its own.")
    audio, clips = root / (options.audio_dir or "wav"), ClipList()
    for split in in_order_of_use(splits):
        for where, file_id, words in _transcripts(root / "etc" / splits[split]):
            clip = clips.clip(Home(split, (str(audio),)), file_id)
            clip.texts = (words,) if words else ()
            if not words:
                clips.findings.append(Finding("empty line", split, file_id, f"{where}; the clip has no transcript"))
    return located(root, "Sphinx", clips, audio, folders, SPEECH)


def _transcripts(path: Path) -> Iterator[tuple[str, str, str]]:
    """Files and transcripts are joined by the utterance's id, so a lost line can't shift the others."""
    ids = path.with_suffix(".fileids")
    found: dict[str, list[tuple[str, str]]] = {}
    for number, line in enumerate(read_lines(path), start=1):
        where = f"{path}, line {number}"
        if match := _TRANSCRIPT.fullmatch(line):
            found.setdefault(match["utterance"], []).append((where, match["words"].strip()))
        elif line:
            raise AacpipeError(f"{where} does not end in its utterance's id, as in 'GO (an409-fcaw-b)'.")
    for number, file_id in enumerate(read_lines(ids), start=1):
        if own := next((found[key] for key in _endings(file_id) if found.get(key)), None):
            where, words = own.pop(0)  # speakers' folders may reuse an id, and then the order decides
            yield where, file_id, words
        elif file_id:
            raise AacpipeError(f"{ids}, line {number}: {path.name} has no transcript of {file_id}. Add or remove it.")
    if left := next((own[0][0] for own in found.values() if own), None):
        raise AacpipeError(f"{left}: {ids.name} lists no file for this transcript. Add the one, or remove the other.")


def _endings(file_id: str) -> list[str]:
    """An utterance's id may leave out any of its folders."""
    steps = file_id.split("/")
    return ["/".join(steps[first:]) for first in range(len(steps))]
