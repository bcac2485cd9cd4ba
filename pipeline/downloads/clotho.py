"""Clotho from Zenodo, laid out as split folders beside the CSV files.

Work in progress and a receipt for each unpacked split live in a hidden folder. So a second run fetches only what is
missing or damaged, and the user's own files are told apart and left alone.
"""

import json
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..base.atomic import publish, sole_writer
from ..base.errors import AacpipeError, suggestion
from .fetch import digest_like, fetch
from .seven_zip import require_py7zr, unpack

log = logging.getLogger(__name__)

HOST = "https://zenodo.org"
WORK_FOLDER = ".download"
LICENCE = (
    "Clotho is by K. Drossos, S. Lipping and T. Virtanen (ICASSP 2020); cite them if you use it. Licence: the captions "
    "are Tampere University's, for non-commercial use with attribution. Each recording keeps its own Freesound "
    "licence, which the metadata files name. The full terms are at %s"
)


class Split(NamedTuple):
    """A split's Zenodo record, and the MD5 of each of its files."""

    record: int
    audio: str
    captions: str | None
    metadata: str


_EVALUATION = (
    "4569624ccadf96223f19cb59fe4f849f",
    "1b16b9e57cf7bdb7f13a13802aeb57e2",
    "13946f054d4e1bf48079813aac61bf77",
)
_TEST = Split(3865658, "9b3fe72560a621641ff4351ba1154349", None, "52f8ad01c229a310a0ff8043df480e21")
VERSIONS = {
    "2.1": {
        "development": Split(
            4783391,
            audio="c8b05bc7acdb13895bb3c6a29608667e",
            captions="d4090b39ce9f2491908eebf4d5b09bae",
            metadata="170d20935ecfdf161ce1bb154118cda5",
        ),
        "validation": Split(
            4783391,
            audio="7dba730be08bada48bd15dc4e668df59",
            captions="5879e023032b22a2c930aaa0528bead4",
            metadata="2e010427c56b1ce6008b0f03f41048ce",
        ),
        "evaluation": Split(4783391, *_EVALUATION),
        "test": _TEST,
    },
    "1": {
        "development": Split(
            3490684,
            audio="e3ce88561b317cc3825e8c861cae1ec6",
            captions="dd568352389f413d832add5cf604529f",
            metadata="582c18ee47cebdbe33dce1feeab53a56",
        ),
        "evaluation": Split(3490684, *_EVALUATION),
        "test": _TEST,
    },
}


def download_clotho(
    folder: Path, *, version: str | None = None, splits: Sequence[str] = (), mirror: str | None = None
) -> Path:
    """Fetch the named splits, or all of them, of version 2.1 or 1."""
    chosen = _choose((version or "2.1").lower().removeprefix("v"), splits)
    require_py7zr()
    log.warning(LICENCE, f"{HOST}/record/{next(iter(chosen.values())).record}")
    with sole_writer(folder / WORK_FOLDER):
        downloads = [_SplitDownload(folder, name, split, mirror or HOST) for name, split in chosen.items()]
        for download in downloads:  # every refusal comes before the first gigabyte
            download.refuse_foreign_files()
        for download in downloads:
            download.fetch_tables()
        for download in downloads:
            download.fetch_audio()
    return folder


def _choose(version: str, splits: Sequence[str]) -> dict[str, Split]:
    if version not in VERSIONS:
        raise AacpipeError(f"There is no Clotho version '{version}' to download. Choose from: {', '.join(VERSIONS)}.")
    known = VERSIONS[version]
    for name in splits:
        if name not in known:
            raise AacpipeError(f"Clotho {version} has no split '{name}'. {suggestion(name, known)}")
    return {name: split for name, split in known.items() if name in splits or not splits}


class _SplitDownload:
    def __init__(self, folder: Path, name: str, split: Split, host: str) -> None:
        self.base_url = f"{host.rstrip('/')}/record/{split.record}/files"
        self.audio_md5 = split.audio
        self.audio_folder = folder / name
        self.users_archive = folder / f"clotho_audio_{name}.7z"
        checksums = {"captions": split.captions, "metadata": split.metadata}
        self.tables = {folder / f"clotho_{kind}_{name}.csv": md5 for kind, md5 in checksums.items() if md5}
        self.work = folder / WORK_FOLDER / f"{name}-{split.audio}"  # versions share file names, but not checksums
        self.receipt = self.work / "unpacked.json"  # file name -> size

    def refuse_foreign_files(self) -> None:
        for path, md5 in {**self.tables, self.users_archive: self.audio_md5}.items():
            if path.exists() and digest_like(md5, path) != md5:
                raise AacpipeError(
                    f"{path} has the wrong checksum: it is edited, incomplete or of another Clotho version. "
                    "Move it away, or download into another folder."
                )
        if not self.receipt.exists() and self.audio_folder.exists() and any(self.audio_folder.iterdir()):
            raise AacpipeError(
                f"{self.audio_folder} holds files that this download did not put there. "
                "Move it away, choose the other splits with --split, or download into another folder."
            )

    def fetch_tables(self) -> None:
        for path, md5 in self.tables.items():
            if not path.exists():
                self._fetch(path.name, md5).replace(path)

    def fetch_audio(self) -> None:
        if not self._is_complete():
            by_hand = self.users_archive.exists()
            self._unpack(self.users_archive if by_hand else self._fetch(self.users_archive.name, self.audio_md5))
        (self.work / self.users_archive.name).unlink(missing_ok=True)
        log.info("%s is complete", self.audio_folder)

    def _fetch(self, name: str, md5: str) -> Path:
        path = self.work / name
        self.work.mkdir(exist_ok=True)
        if not path.exists() or digest_like(md5, path) != md5:
            fetch(f"{self.base_url}/{name}", path, checksum=md5)
        return path

    def _is_complete(self) -> bool:
        try:
            sizes = json.loads(self.receipt.read_bytes())
            return all((self.audio_folder / name).stat().st_size == size for name, size in sizes.items())
        except (FileNotFoundError, ValueError):
            return False

    def _unpack(self, archive: Path) -> None:
        staging = self.work / "unpacking"
        self.work.mkdir(exist_ok=True)
        shutil.rmtree(staging, ignore_errors=True)
        try:
            unpack(archive, staging)
            # The archive's own folder name does not matter: Clotho's tables name clips without one.
            files = {path.name: path for path in staging.rglob("*") if path.is_file()}
            publish(self.receipt, json.dumps({name: path.stat().st_size for name, path in files.items()}).encode())
            self.audio_folder.mkdir(exist_ok=True)
            for name, path in files.items():
                shutil.move(path, self.audio_folder / name)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
