"""Unpacking a .7z archive that nobody has vouched for."""

import lzma
import shutil
from importlib.util import find_spec
from pathlib import Path, PureWindowsPath
from typing import Any

from ..base.errors import AacpipeError
from ..base.progress import progress_bar


def require_py7zr() -> None:
    if find_spec("py7zr") is None:
        raise AacpipeError("Unpacking .7z archives needs py7zr. Run `pip install py7zr`, or add the extra download.")


def unpack(archive: Path, folder: Path) -> None:
    """Unpack into a new folder. One link, or one path that leads out of the folder, refuses the whole archive."""
    import py7zr
    from py7zr.callbacks import ExtractCallback

    class Progress(ExtractCallback):
        def report_update(self, decompressed_bytes: str) -> None:
            bar.update(int(decompressed_bytes))

        def _ignore(self, *args: Any, **kwargs: Any) -> None:
            pass

        report_start_preparation = report_start = report_end = report_warning = report_postprocess = _ignore

    try:
        with archive.open("rb") as file, py7zr.SevenZipFile(file) as contents:
            for member in contents.files:
                if member.is_symlink or member.is_junction or member.is_socket or _leads_outside(member.filename):
                    raise AacpipeError(
                        f"{archive} holds {member.filename!r}, which is a link or leads outside its folder. "
                        "Nothing was unpacked. Delete the archive and get it from its publisher."
                    )
            size = sum(member.uncompressed for member in contents.files)
            folder.mkdir()
            _require_room(folder, size)
            with progress_bar(f"Unpacking {archive.name}", size, unit="B") as bar:
                contents.extractall(folder, callback=Progress())
    except (py7zr.exceptions.ArchiveError, py7zr.PasswordRequired, lzma.LZMAError, EOFError) as error:
        raise AacpipeError(f"Cannot unpack {archive}: {error}. Delete it and run the command again.") from error


def _leads_outside(name: str) -> bool:
    path = PureWindowsPath(name)  # knows both kinds of slash, and drive letters
    return bool(path.anchor) or ".." in path.parts


def _require_room(folder: Path, size: int) -> None:
    free = shutil.disk_usage(folder).free
    if free < size:
        raise AacpipeError(
            f"Unpacking into {folder} needs {size / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free. "
            "The archive is kept; make room and run the same command again."
        )
