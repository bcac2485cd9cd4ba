"""Downloading Clotho from Zenodo, laid out as split folders beside the CSV files.

Work in progress and a receipt for each unpacked split live in a hidden folder. So a second run fetches only what is
missing or damaged, and the user's own files are told apart and left alone.
"""

import json
import logging
import lzma
import shutil
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from ..base.atomic import publish, sole_writer
from ..base.errors import AacpipeError, needing_extra, suggestion
from ..base.progress import progress_bar
from .fetch import digest_like, fetch

log = logging.getLogger(__name__)

WORK_FOLDER = ".download"
LICENCE = (
    "Clotho is by K. Drossos, S. Lipping and T. Virtanen (ICASSP 2020); cite them if you use it. Licence: the captions "
    "are Tampere University's, for non-commercial use with attribution. Each recording keeps its own Freesound "
    "licence, which the metadata files name. The full terms are at https://zenodo.org/record/%d"
)
RECORDS = {"2.1": 4783391, "1": 3490684}  # Zenodo's, by version
TEST_RECORD = 3865658

_MD5S_OF_BOTH_VERSIONS = {
    "clotho_audio_evaluation.7z": "4569624ccadf96223f19cb59fe4f849f",
    "clotho_captions_evaluation.csv": "1b16b9e57cf7bdb7f13a13802aeb57e2",
    "clotho_metadata_evaluation.csv": "13946f054d4e1bf48079813aac61bf77",
    "clotho_audio_test.7z": "9b3fe72560a621641ff4351ba1154349",
    "clotho_metadata_test.csv": "52f8ad01c229a310a0ff8043df480e21",
}
MD5S = {
    "2.1": {
        "clotho_audio_development.7z": "c8b05bc7acdb13895bb3c6a29608667e",
        "clotho_captions_development.csv": "d4090b39ce9f2491908eebf4d5b09bae",
        "clotho_metadata_development.csv": "170d20935ecfdf161ce1bb154118cda5",
        "clotho_audio_validation.7z": "7dba730be08bada48bd15dc4e668df59",
        "clotho_captions_validation.csv": "5879e023032b22a2c930aaa0528bead4",
        "clotho_metadata_validation.csv": "2e010427c56b1ce6008b0f03f41048ce",
        **_MD5S_OF_BOTH_VERSIONS,
    },
    "1": {
        "clotho_audio_development.7z": "e3ce88561b317cc3825e8c861cae1ec6",
        "clotho_captions_development.csv": "dd568352389f413d832add5cf604529f",
        "clotho_metadata_development.csv": "582c18ee47cebdbe33dce1feeab53a56",
        **_MD5S_OF_BOTH_VERSIONS,
    },
}


def download_clotho(folder: Path, host: str, version: str, splits: Sequence[str]) -> Path:
    """Fetch the named splits, or all of them, of version 2.1 or 1."""
    version = version.lower().removeprefix("v")
    if version not in MD5S:
        raise AacpipeError(f"There is no Clotho version '{version}' to download. Choose from: {', '.join(MD5S)}.")
    known = [Path(name).stem.removeprefix("clotho_audio_") for name in MD5S[version] if name.endswith(".7z")]
    if unknown := [split for split in splits if split not in known]:
        raise AacpipeError(f"Clotho {version} has no split '{unknown[0]}'. {suggestion(unknown[0], known)}")
    with needing_extra("download", "py7zr", "Unpacking .7z archives"):
        import py7zr  # noqa: F401

    downloads = [_SplitDownload(folder, host, version, split) for split in known if split in splits or not splits]
    log.warning(LICENCE, downloads[0].record)
    with sole_writer(folder / WORK_FOLDER):
        for download in downloads:  # every refusal comes before the first gigabyte
            download.refuse_foreign_files()
        for download in downloads:
            download.fetch_tables()
        for download in downloads:
            download.fetch_audio()
    return folder


class _SplitDownload:
    """The files of one split, and the steps that bring them into the folder."""

    def __init__(self, folder: Path, host: str, version: str, split: str) -> None:
        self.host, self.record = host, TEST_RECORD if split == "test" else RECORDS[version]
        self.md5s = {folder / name: md5 for name, md5 in MD5S[version].items() if f"_{split}." in name}
        self.audio_folder = folder / split
        self.users_archive = folder / f"clotho_audio_{split}.7z"
        self.work = folder / WORK_FOLDER / f"{split}-{self.md5s[self.users_archive]}"  # versions share file names
        self.receipt = self.work / "unpacked.json"  # file name -> size

    def refuse_foreign_files(self) -> None:
        for path, md5 in self.md5s.items():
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
        self.work.mkdir(exist_ok=True)
        for path in self.md5s:
            if path.suffix == ".csv" and not path.exists():
                self._fetched(path).replace(path)

    def fetch_audio(self) -> None:
        if not self._is_complete():
            self._unpack(self.users_archive if self.users_archive.exists() else self._fetched(self.users_archive))
        (self.work / self.users_archive.name).unlink(missing_ok=True)
        log.info("%s is complete", self.audio_folder)

    def _fetched(self, path: Path) -> Path:
        """Return a verified copy of the file in the work folder."""
        copy, md5 = self.work / path.name, self.md5s[path]
        if not copy.exists() or digest_like(md5, copy) != md5:
            fetch(f"{self.host}/record/{self.record}/files/{path.name}", copy, checksum=md5)
        return copy

    def _is_complete(self) -> bool:
        try:
            sizes = json.loads(self.receipt.read_bytes())
            return all((self.audio_folder / name).stat().st_size == size for name, size in sizes.items())
        except (FileNotFoundError, ValueError):
            return False

    def _unpack(self, archive: Path) -> None:
        staging = self.work / "unpacking"
        shutil.rmtree(staging, ignore_errors=True)
        try:
            _extract_7z(archive, staging)
            # The archive's own folder name does not matter: Clotho's tables name clips without one.
            files = {path.name: path for path in staging.rglob("*") if path.is_file()}
            publish(self.receipt, json.dumps({name: path.stat().st_size for name, path in files.items()}).encode())
            self.audio_folder.mkdir(exist_ok=True)
            for name, path in files.items():
                shutil.move(path, self.audio_folder / name)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _extract_7z(archive: Path, folder: Path) -> None:
    """Unpack into a new folder. One link, or one path that leads out of the folder, refuses the whole archive."""
    import py7zr

    class Progress(py7zr.callbacks.ExtractCallback):
        def report_update(self, decompressed_bytes: str) -> None:
            bar.update(int(decompressed_bytes))

        def _ignore(self, *args: Any, **kwargs: Any) -> None:
            pass

        report_start_preparation = report_start = report_end = report_warning = report_postprocess = _ignore

    try:
        with archive.open("rb") as file, py7zr.SevenZipFile(file) as contents:
            for member in contents.files:
                path = PureWindowsPath(member.filename)  # knows both kinds of slash, and drive letters
                if member.is_symlink or member.is_junction or member.is_socket or path.anchor or ".." in path.parts:
                    raise AacpipeError(
                        f"{archive} holds {member.filename!r}, which is a link or leads outside its folder. "
                        "Nothing was unpacked. Delete the archive and get it from its publisher."
                    )
            size, free = sum(member.uncompressed for member in contents.files), shutil.disk_usage(folder.parent).free
            if free < size:
                raise AacpipeError(
                    f"Unpacking into {folder} needs {size / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free. "
                    "The archive is kept; make room and run the same command again."
                )
            with progress_bar(f"Unpacking {archive.name}", size, unit="B") as bar:
                contents.extractall(folder, callback=Progress())
    except (py7zr.exceptions.ArchiveError, py7zr.PasswordRequired, lzma.LZMAError, EOFError) as error:
        raise AacpipeError(f"Cannot unpack {archive}: {error}. Delete it and run the command again.") from error
