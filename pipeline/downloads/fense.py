"""FENSE's error checker (Zhou et al., 2022), in the user's cache."""

from pathlib import Path

from platformdirs import user_cache_path

from ..base.errors import AacpipeError
from ..base.locks import sole_writer
from .fetch import digest_like, fetch

HOST = "https://github.com"
RELEASE = "blmoistawinde/fense/releases/download/V0.1"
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
            fetch(f"{(mirror or HOST).rstrip('/')}/{RELEASE}/{CHECKER}", folder / CHECKER, checksum=SHA256)
    return folder


def _folder() -> Path:
    return user_cache_path("aacpipe") / "fense"


def _is_sound(path: Path) -> bool:
    return path.is_file() and digest_like(SHA256, path) == SHA256
