"""Where captions go as recordings keep coming: into one file that keeps its rows, or into a file for each recording."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from ...pipeline.base.atomic import publish
from ...pipeline.base.content_keys import UNREADABLE, content_keys, key_of_bytes, key_of_file, key_of_texts
from ...pipeline.base.errors import AacpipeError, DamagedArtifact
from ...pipeline.base.outputs import Output, keep_a_copy
from ...pipeline.base.records import read_record, write_record
from ...pipeline.base.wording import counted
from ...pipeline.tables.formats import as_csv, read_table
from ..listening.inputs import STANDARD_INPUT
from ..listening.model import Model
from .caption_formats import CLOCK_COLUMN, ENDINGS, OF_ONE_RECORDING, CaptionRequest, Captions, with_clock_times


class Source(NamedTuple):
    """The recording that a result is of. Recorders at two places give their files the same names."""

    path: str  # absolute
    key: str  # of its content

    def is_same(self, other: "Source") -> bool:
        """Whether the other is this recording, perhaps moved or else changed."""
        return self.path == other.path or self.key == other.key


def sources_of(names: Mapping[Path, str], key_cache: Path | None = None) -> dict[str, Source]:
    files = [path.resolve() for path in names if path.is_file()]  # hashing would use up a pipe
    keys = dict(zip(files, content_keys(files, key_cache), strict=True))
    return {name: Source(str(path.resolve()), keys.get(path.resolve(), UNREADABLE)) for path, name in names.items()}


class CaptionFile:
    """One file for several recordings. A CSV file keeps the rows of other recordings, and no other loses them."""

    def __init__(self, output: Output, blank: Captions, names: Mapping[Path, str]) -> None:
        """Refuse, before the work, a file whose rows would be lost. `blank` is a result without rows."""
        self.path, self._output, self._sources, request = output.path, output, sources_of(names), blank.request
        is_kept = output.is_ours and not output.force and request.format not in OF_ONE_RECORDING
        self._earlier = {name: Source(*source) for name, source in output.notes.items()} if is_kept else {}
        self._rows = self._earlier_rows(blank) if is_kept and request.format == "csv" else None
        way_out = "Name another file or a folder, or pass --force to replace it."
        for name in self._earlier.keys() & self._sources.keys():
            if not self._sources[name].is_same(earlier := self._earlier[name]):
                raise AacpipeError(f"{output.path} is of another {name}, which was {earlier.path}. {way_out}")
        if self._rows is None and (others := self._others(self._sources)):
            raise AacpipeError(
                f"{output.path} holds {counted(len(others), 'other recording')}, such as {min(others)}, and only a CSV "
                f"file with the same columns can be added to. {way_out}"
            )

    def write(self, captions: Captions) -> int:
        """Write the captions, and return how many other recordings keep their rows."""
        written = {name: self._sources[name] for name in captions.described}
        if self._rows is None or not (others := self._others(written)):
            self._output.write(captions.as_bytes(self.path), notes=written)
            return 0
        header, rows = captions.as_table()
        rows = sorted([*(row for row in self._rows if row[0] in others), *rows], key=lambda row: row[0])
        if captions.request.least_sure_first:
            rows.sort(key=lambda row: float(row[header.index("confidence")]))
        header, rows = with_clock_times(header, rows) if captions.request.timed else (header, rows)
        noted = {name: source for name, source in self._earlier.items() if name in others}
        self._output.write(as_csv(header, rows, name=self.path), notes=noted | written)
        return len(others)

    def _others(self, sources: Mapping[str, Source]) -> set[str]:
        """Return the names in the file that are of none of these recordings, under any name."""
        paths = {source.path for source in sources.values()}
        renamed = (name for name, source in self._earlier.items() if source.path in paths)
        return {*self._earlier, *(row[0] for row in self._rows or ())}.difference(sources, renamed)

    def _earlier_rows(self, blank: Captions) -> list[list[Any]] | None:
        """Return the file's rows without their clock times, if it has the columns that will be written."""
        header, _ = blank.as_table()
        with suppress(AacpipeError):  # it is of another format
            table = read_table(self.path)
            if [title for title in table.header if title != CLOCK_COLUMN] == header:
                return [cells[: len(header)] for _, cells in table.rows]
        return None


class CaptionFolder:
    """A file for each recording. A hidden record of each says what it was made from, and what aacpipe wrote."""

    def __init__(self, output: Output, model: Model, request: CaptionRequest, names: Mapping[Path, str]) -> None:
        """The caller holds the lock of `records_of` the folder."""
        if any(path == STANDARD_INPUT or path.is_fifo() for path in names):
            raise AacpipeError(f"A pipe has no name to give its file in {output.path}. Name a file with -o.")
        self.path, self._force, self._records = output.path, output.force, records_of(output.path)
        self._sources = sources_of(names, self._records / "keys.json")
        options = asdict(replace(request, output=None)), model.decoding, model.key, version("aacpipe")
        self._options = key_of_bytes(ascii(options).encode())
        self._files = _file_names(list(self._sources), ENDINGS[request.format])

    def is_current(self, name: str) -> bool:
        """Whether a recording's file is of this audio, model and options. It may have been edited since."""
        record, now = self._record(name), key_of_file(self.path / self._files[name])
        is_made_alike = record and (record["source"][1], record["options"]) == (self._sources[name].key, self._options)
        is_written = record and (
            now == record["written"] or not (self._force or now in (UNREADABLE, record["replaced"]))
        )
        return bool(is_made_alike and is_written)

    def objection(self, name: str) -> str:
        """Say why a recording's file must not be replaced, if so."""
        record, path = self._record(name), self.path / self._files[name]
        if self._force or not path.exists():
            return ""
        if not record:
            return f"aacpipe has no record of writing {path}, and only --force replaces it"
        if not self._sources[name].is_same(earlier := Source(*record["source"])):
            return f"{path} is of another recording, {earlier.path}. Name another folder"
        if key_of_file(path) not in (record["written"], record["replaced"]):
            return f"{path} was edited, and is of other audio, options or another model. Only --force replaces it"
        return ""

    def write(self, name: str, captions: Captions) -> Path:
        path = self.path / self._files[name]
        content = captions.as_bytes(path)
        if self.objection(name):  # it was edited during the work
            keep_a_copy(path, unless=content)
        # The record comes first and knows both contents, so a kill in between leaves a file that is ours, and stale.
        record = {"source": self._sources[name], "options": self._options, "written": key_of_bytes(content)}
        write_record(self._record_file(name), record | {"replaced": key_of_file(path)})
        publish(path, content)
        return path

    def _record_file(self, name: str) -> Path:
        return self._records / f"{key_of_texts([self._files[name].as_posix()])}.json"

    def _record(self, name: str) -> dict[str, Any] | None:
        with suppress(DamagedArtifact):
            return read_record(self._record_file(name))
        return None


def _file_names(names: list[str], ending: str) -> dict[str, Path]:
    """Give dawn.wav the file dawn.csv, or dawn.wav.csv if there is a dawn.flac too. None leads out of its folder."""
    paths = [Path(*(step for step in path.parts if step not in ("..", path.anchor))) for path in map(Path, names)]
    stems = Counter(str(path.with_suffix("")).casefold() for path in paths)
    bases = (path if stems[str(path.with_suffix("")).casefold()] > 1 else path.with_suffix("") for path in paths)
    return {name: Path(f"{base}{ending}") for name, base in zip(names, bases, strict=True)}


def records_of(folder: Path) -> Path:
    return folder / ".aacpipe"
