"""What can be downloaded, by name."""

from collections.abc import Sequence
from pathlib import Path

from ..base.errors import AacpipeError, suggestion
from .clotho import download_clotho
from .scorers import download_checker, download_corenlp

NAMES = ("clotho", "fense", "spice")


def download(
    name: str, folder: Path | None = None, *, version: str = "", splits: Sequence[str] = (), mirror: str = ""
) -> Path:
    """Fetch whatever of `name` is not there yet, and return its folder. `mirror` replaces the host in every URL."""
    try:
        match name.lower():
            case "clotho":
                if folder is None:
                    raise AacpipeError("Say where Clotho should go, as in `aacpipe download clotho data/clotho`.")
                return download_clotho(folder, version=version, splits=splits, mirror=mirror)
            case "spice" | "fense" as tool:
                if folder or version or splits:
                    raise AacpipeError(f"`download {tool}` fills your cache, and takes no folder, version or split.")
                return (download_corenlp if tool == "spice" else download_checker)(mirror=mirror)
            case _:
                raise AacpipeError(f"There is no download called '{name}'. {suggestion(name, NAMES)}")
    except OSError as error:
        raise AacpipeError(
            f"Cannot write {error.filename or folder or 'to your cache'}: {error.strerror or error}. "
            "What has arrived is kept; mend this and run the same command again."
        ) from error
