"""Stanford CoreNLP 3.6.0, which SPICE parses with, in the user's cache."""

import logging
import shutil
import zipfile
import zlib
from pathlib import Path

from platformdirs import user_cache_path

from ..base.atomic import sole_writer
from ..base.errors import AacpipeError
from .fetch import digest_like, fetch

log = logging.getLogger(__name__)

CORENLP_HOST = "https://nlp.stanford.edu"
CORENLP_RELEASE = "stanford-corenlp-full-2015-12-09"
JARS = ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar")


def corenlp_folder() -> Path:
    return user_cache_path("aacpipe") / "corenlp-3.6.0"


def find_corenlp() -> list[Path]:
    """Return the two jars, or say how to get them."""
    jars = [corenlp_folder() / name for name in JARS]
    if not all(jar.is_file() for jar in jars):
        raise AacpipeError(f"CoreNLP 3.6.0 is not in {corenlp_folder()}. Run `aacpipe download spice`.")
    return jars


def download_corenlp(*, mirror: str | None = None) -> Path:
    """Fetch the release and keep the two jars that SPICE needs."""
    folder = corenlp_folder()
    log.warning("Stanford CoreNLP is under the GNU General Public License, version 3 or later.")
    with sole_writer(folder):
        archive = folder / f"{CORENLP_RELEASE}.zip"
        if not all((folder / name).is_file() for name in JARS):
            if not archive.exists():
                # No checksum of this release is pinned. HTTPS and the archive's own CRCs stand in for one.
                fetch(f"{(mirror or CORENLP_HOST).rstrip('/')}/software/{archive.name}", archive, checksum=None)
            _take_jars(archive, folder)
        archive.unlink(missing_ok=True)
    return folder


def _take_jars(archive: Path, folder: Path) -> None:
    """Copy the jars out by their known names, so that no name in the archive ever becomes a path."""
    partial = folder / "jar.part"
    try:
        with zipfile.ZipFile(archive) as contents:
            for name in JARS:
                with contents.open(f"{CORENLP_RELEASE}/{name}") as source, partial.open("wb") as target:
                    shutil.copyfileobj(source, target)
                partial.replace(folder / name)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError) as error:
        archive.unlink()
        raise AacpipeError(
            f"{archive} is damaged or is not CoreNLP 3.6.0 ({error}), and was deleted. Run the command again."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


FENSE_HOST = "https://github.com"
FENSE_RELEASE = "blmoistawinde/fense/releases/download/V0.1"
CHECKER = "echecker_clotho_audiocaps_base.ckpt"
SHA256 = "1a719f090af70614bbdb9f9437530b7e133c48cfa4a58d964de0d47fc974a2fa"


def find_checker() -> Path:
    """No other file passes for it, since its scores would go by FENSE's name."""
    if not _is_sound(path := _folder() / CHECKER):
        raise AacpipeError(f"Its error checker is not in {path.parent}, or is damaged. Run `aacpipe download fense`.")
    return path


def download_checker(*, mirror: str | None = None) -> Path:
    with sole_writer(folder := _folder()):
        if not _is_sound(folder / CHECKER):
            fetch(f"{(mirror or FENSE_HOST).rstrip('/')}/{FENSE_RELEASE}/{CHECKER}", folder / CHECKER, checksum=SHA256)
    return folder


def _folder() -> Path:
    return user_cache_path("aacpipe") / "fense"


def _is_sound(path: Path) -> bool:
    return path.is_file() and digest_like(SHA256, path) == SHA256
