"""One file of captions for recordings that keep coming, which never loses the rows of earlier ones."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...pipeline.base.content_keys import UNREADABLE, content_keys
from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.outputs import Output, keep_a_copy
from ...pipeline.base.wording import counted
from ...pipeline.tables.formats import as_csv, read_table
from .caption_formats import CLOCK_COLUMN, OF_ONE_RECORDING, Captions, with_clock_times


class Source(NamedTuple):
    """The recording that a result is of. Recorders at two places give their files the same names."""

    path: str  # absolute
    key: str  # of its content

    def is_same(self, other: "Source") -> bool:
        """Whether the other is this recording, perhaps moved or else changed."""
        return self.path == other.path or self.key == other.key


def sources_of(paths: Collection[Path], key_cache: Path | None = None) -> dict[Path, Source]:
    files = [path for path in paths if path.is_file()]  # hashing would use up a pipe
    keys = dict(zip(files, content_keys(files, key_cache), strict=True))
    return {path: Source(str(path.parent.resolve() / path.name), keys.get(path, UNREADABLE)) for path in paths}


class CaptionFile:
    """One file for several recordings. A CSV file keeps the rows of other recordings, and no other loses them."""

    def __init__(self, output: Output, blank: Captions, names: Mapping[Path, str]) -> None:
        """Refuse, before the work, a file whose rows would be lost. `blank` is a result without rows."""
        self.path, self._output, sources = output.path, output, sources_of(names)
        is_kept = output.is_ours and not output.force and blank.request.format not in OF_ONE_RECORDING
        self._earlier = {name: Source(*source) for name, source in output.notes.items()} if is_kept else {}
        self._rows = self._earlier_rows(blank) if is_kept and blank.request.format == "csv" else None
        # pond/a.wav keeps that name in the table if only pond/ is captioned now.
        fuller = {source.path: name for name, source in self._earlier.items() if self._rows is not None}
        self.names = {path: max(name, fuller.get(sources[path].path, ""), key=len) for path, name in names.items()}
        self._sources = {name: sources[path] for path, name in self.names.items()}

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
        others = set() if self._rows is None else self._others(written)
        content = self._merged(captions, others) if others else captions.as_bytes(self.path)
        if changed := [name for name, source in written.items() if self._earlier.get(name, source).key != source.key]:
            keep_a_copy(self.path, unless=content, because=f"The audio of {changed[0]} has changed")
        self._output.write(
            content, notes={name: self._earlier[name] for name in others & self._earlier.keys()} | written
        )
        return len(others)

    def _merged(self, captions: Captions, others: set[str]) -> bytes:
        header, rows = captions.as_table()
        rows = sorted([*(row for row in self._rows or () if row[0] in others), *rows], key=lambda row: row[0])
        if captions.request.least_sure_first:
            rows.sort(key=lambda row: float(row[header.index("confidence")]))
        return as_csv(*(with_clock_times(header, rows) if captions.request.timed else (header, rows)), name=self.path)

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
