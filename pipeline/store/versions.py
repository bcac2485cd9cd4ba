"""The format version that every artifact carries."""

from pathlib import Path

from ..errors import AacpipeError

FORMAT_VERSION = 3


class DamagedArtifact(AacpipeError):
    """A stored file cannot be read back as it was written."""


def check_version(path: Path, version: object) -> None:
    if not isinstance(version, int):
        raise DamagedArtifact(f"{path} has no format version: it is damaged, or was not written by aacpipe.")
    if version > FORMAT_VERSION:
        raise AacpipeError(
            f"{path} has format version {version}, from a newer aacpipe; this one reads up to {FORMAT_VERSION}. "
            "Upgrade aacpipe to use it."
        )
