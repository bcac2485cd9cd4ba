"""What can be downloaded, by name: Clotho into a folder, and what SPICE and FENSE need into the user's cache."""

import logging
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from platformdirs import user_cache_path

from ..base.atomic import publish, sole_writer
from ..base.errors import AacpipeError, suggestion
from .clotho import download_clotho
from .fetch import digest_like, fetch

log = logging.getLogger(__name__)

HOSTS = {"clotho": "https://zenodo.org", "fense": "https://github.com", "spice": "https://nlp.stanford.edu"}

CORENLP_FOLDER = "corenlp-3.6.0"
CORENLP_RELEASE = "stanford-corenlp-full-2015-12-09"
CORENLP_JARS = ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar")

FENSE_RELEASE = "blmoistawinde/fense/releases/download/V0.1"
CHECKER = "echecker_clotho_audiocaps_base.ckpt"
CHECKER_SHA256 = "1a719f090af70614bbdb9f9437530b7e133c48cfa4a58d964de0d47fc974a2fa"


def download(
    name: str, folder: Path | None = None, *, version: str = "", splits: Sequence[str] = (), mirror: str = ""
) -> Path:
    """Fetch whatever of `name` is not there yet, and return its folder. `mirror` replaces the host in every URL."""
    name = name.lower()
    if name not in HOSTS:
        raise AacpipeError(f"There is no download called '{name}'. {suggestion(name, HOSTS)}")
    host = (mirror or HOSTS[name]).rstrip("/")
    try:
        if name == "clotho":
            if folder is None:
                raise AacpipeError("Say where Clotho should go, as in `aacpipe download clotho data/clotho`.")
            return download_clotho(folder, host, version or "2.1", splits)
        if folder or version or splits:
            raise AacpipeError(f"`download {name}` fills your cache, and takes no folder, version or split.")
        return _download_corenlp(host) if name == "spice" else _download_checker(host)
    except OSError as error:
        raise AacpipeError(
            f"Cannot write {error.filename or folder or 'to your cache'}: {error.strerror or error}. "
            "What has arrived is kept; mend this and run the same command again."
        ) from error


def find_corenlp() -> list[Path]:
    """Return the two jars of Stanford CoreNLP that SPICE parses with, or say how to get them."""
    folder = user_cache_path("aacpipe") / CORENLP_FOLDER
    if not all((folder / name).is_file() for name in CORENLP_JARS):
        raise AacpipeError(f"CoreNLP 3.6.0 is not in {folder}. Run `aacpipe download spice`.")
    return [folder / name for name in CORENLP_JARS]


def _download_corenlp(host: str) -> Path:
    folder = user_cache_path("aacpipe") / CORENLP_FOLDER
    archive = folder / f"{CORENLP_RELEASE}.zip"
    log.warning("Stanford CoreNLP is under the GNU General Public License, version 3 or later.")
    with sole_writer(folder):
        if not all((folder / name).is_file() for name in CORENLP_JARS):
            if not archive.exists():  # no checksum is pinned: HTTPS and the archive's own CRCs stand in for one
                fetch(f"{host}/software/{archive.name}", archive, checksum=None)
            _take_jars(archive, folder)
        archive.unlink(missing_ok=True)
    return folder


def _take_jars(archive: Path, folder: Path) -> None:
    """Copy the jars out by their known names, so that no name in the archive ever becomes a path."""
    try:
        with zipfile.ZipFile(archive) as contents:
            for name in CORENLP_JARS:
                publish(folder / name, contents.read(f"{CORENLP_RELEASE}/{name}"))
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError) as error:
        archive.unlink()
        raise AacpipeError(
            f"{archive} is damaged or is not CoreNLP 3.6.0 ({error}), and was deleted. Run the command again."
        ) from error


def find_checker() -> Path:
    """Return FENSE's error checker. No other file passes for it, since its scores would go by FENSE's name."""
    path = user_cache_path("aacpipe") / "fense" / CHECKER
    if not _is_checker(path):
        raise AacpipeError(f"Its error checker is not in {path.parent}, or is damaged. Run `aacpipe download fense`.")
    return path


def _download_checker(host: str) -> Path:
    folder = user_cache_path("aacpipe") / "fense"
    with sole_writer(folder):
        if not _is_checker(folder / CHECKER):
            fetch(f"{host}/{FENSE_RELEASE}/{CHECKER}", folder / CHECKER, checksum=CHECKER_SHA256)
    return folder


def _is_checker(path: Path) -> bool:
    return path.is_file() and digest_like(CHECKER_SHA256, path) == CHECKER_SHA256
