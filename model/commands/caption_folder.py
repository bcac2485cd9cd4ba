"""A folder with a file of captions for each recording, of which only the stale ones are made again."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from ...pipeline.base.atomic import publish
from ...pipeline.base.content_keys import UNREADABLE, key_of_bytes, key_of_file, key_of_texts
from ...pipeline.base.errors import AacpipeError, DamagedArtifact
from ...pipeline.base.outputs import Output, keep_a_copy
from ...pipeline.base.records import read_record, write_record
from ..listening.inputs import STANDARD_INPUT
from ..listening.model import Model
from .caption_file import Source, sources_of
from .caption_formats import ENDINGS, CaptionRequest, Captions


class _Record(NamedTuple):
    """What a file in a folder of results was made from."""

    file: str  # within the folder
    name: str  # of its recording
    source: Source
    options: str  # a key of these, with the model
    written: str  # the key of the file's content
    replaced: str  # and that of our earlier content, which a kill may have left there


class CaptionFolder:
    """A file for each recording, with a hidden record of each. The caller holds the lock of `records_of` the folder."""

    def __init__(self, output: Output, model: Model, request: CaptionRequest, names: Mapping[Path, str]) -> None:
        if any(path == STANDARD_INPUT or path.is_fifo() for path in names):
            raise AacpipeError(f"A pipe has no name to give its file in {output.path}. Name a file with -o.")
        self.path, self._force, ending = output.path, output.force, ENDINGS[request.format]
        options = asdict(replace(request, output=None)), model.decoding, model.key, version("aacpipe")
        self._options, self._sources = key_of_texts([ascii(options)]), sources_of(names, records_of(self.path) / "keys")
        self._records = {record.file: record for record in _read_records(self.path)}
        # A recording keeps its file and its name, through whichever folder it is reached.
        known = {one.source.path: one for one in self._records.values() if _has_ending(one.file, ending)}
        self.names, self._files = dict(names), _file_names(names, ending)
        for path in names:
            if record := known.get(self._sources[path].path):
                self.names[path], self._files[path] = record.name, record.file
        for file, count in Counter(self._files.values()).items():
            if count > 1:
                raise AacpipeError(
                    f"{count} recordings would share {self.path / file}. Caption a folder that holds them all."
                )

    def is_current(self, path: Path) -> bool:
        """Whether a recording's file is of this audio, model and options. It may have been edited since."""
        record, source = self._records.get(self._files[path]), self._sources[path]
        if not record or (record.source.key, record.options) != (source.key, self._options):
            return False
        if record.source != source:  # it has moved
            self._write_record(record._replace(source=source))
        content = key_of_file(self.path / record.file)
        return content == record.written or not (self._force or content in (UNREADABLE, record.replaced))

    def objection(self, path: Path) -> str:
        """Say why a recording's file must not be replaced, if so."""
        record, file = self._records.get(self._files[path]), self.path / self._files[path]
        if not file.exists():
            return ""
        if not record:
            return f"aacpipe has no record of writing {file}"
        if not self._sources[path].is_same(record.source):
            return f"{file} is of another recording, {record.source.path}"
        if key_of_file(file) not in (record.written, record.replaced):
            return f"{file} was edited, and its audio, model or options have changed since"
        return ""

    def write(self, path: Path, captions: Captions) -> Path:
        name, source, file = self.names[path], self._sources[path], self.path / self._files[path]
        content, earlier = captions.as_bytes(file), self._records.get(self._files[path])
        is_ours = not self.objection(path)
        if not (is_ours or self._force):  # it was edited during the work
            keep_a_copy(file, unless=content)
        elif earlier and earlier.source.key != source.key and not self._force:  # perhaps another recorder's card
            within = records_of(self.path) / "replaced" / self._files[path]
            keep_a_copy(file, unless=content, because=f"The audio of {name} has changed", named_after=within)
        replaced = key_of_file(file) if is_ours else UNREADABLE
        self._write_record(_Record(self._files[path], name, source, self._options, key_of_bytes(content), replaced))
        publish(file, content)
        return file

    def _write_record(self, record: _Record) -> None:
        self._records[record.file] = record
        write_record(records_of(self.path) / f"{key_of_texts([record.file])}.json", record._asdict(), checksum=True)


def _read_records(folder: Path) -> Iterator[_Record]:
    for path in sorted(records_of(folder).glob("*.json")):
        with suppress(DamagedArtifact):  # its file then counts as someone else's
            if stored := read_record(path):
                yield _Record(**stored)._replace(source=Source(*stored["source"]))


def _has_ending(file: str, ending: str) -> bool:
    return max(filter(file.endswith, ENDINGS.values()), key=len) == ending


def _file_names(names: Mapping[Path, str], ending: str) -> dict[Path, str]:
    """Give dawn.wav the file dawn.csv, or dawn.wav.csv if there is a dawn.flac too. None leads out of its folder."""
    paths = [
        Path(*(step for step in path.parts if step not in ("..", path.anchor))) for path in map(Path, names.values())
    ]
    stems = Counter(str(path.with_suffix("")).casefold() for path in paths)
    bases = (path if stems[str(path.with_suffix("")).casefold()] > 1 else path.with_suffix("") for path in paths)
    return {path: f"{base.as_posix()}{ending}" for path, base in zip(names, bases, strict=True)}


def records_of(folder: Path) -> Path:
    return folder / ".aacpipe"
