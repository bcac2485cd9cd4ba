"""Downloading one file over HTTP, with resuming. It gets its name only once it is whole and verified."""

import hashlib
import logging
from importlib.metadata import version
from pathlib import Path

import requests
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from ..base.errors import AacpipeError
from ..base.progress import progress_bar

log = logging.getLogger(__name__)

CHUNK_BYTES = 1 << 16
TIMEOUT_SECONDS = 60  # of silence, not in all
RETRIES = Retry(total=6, backoff_factor=1, backoff_max=30, retry_after_max=120)  # in a row that get no further


def fetch(url: str, path: Path, *, checksum: str | None, may_restart: bool = True) -> None:
    """Download `url` to `path`, going on from what an earlier call left. The caller holds the folder's lock."""
    partial = path.with_name(f"{path.name}.part")
    was_begun = partial.exists()
    was_retried = _transfer_with_retries(url, partial)
    if not checksum or (digest := digest_like(checksum, partial)) == checksum:
        partial.replace(path)
        return
    partial.unlink()
    if not (may_restart and (was_begun or was_retried)):  # only pieces can be of two different files
        raise AacpipeError(
            f"{url} arrived with the wrong checksum ({digest}, not {checksum}) and was deleted. "
            "Run the command again. If this repeats, a proxy or the server is sending something else."
        )
    log.warning("%s has the wrong checksum after resuming. Fetching it again from the start.", path.name)
    fetch(url, path, checksum=checksum, may_restart=False)


def digest_like(checksum: str, path: Path) -> str:
    """Return the file's MD5 or SHA-256, whichever `checksum` is."""
    algorithm = "md5" if len(checksum) == 32 else "sha256"
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()


def _transfer_with_retries(url: str, partial: Path) -> bool:
    """Fill `partial`, and tell whether that took a retry. As an adapter, Retry would miss a body that breaks off."""
    retries, furthest = RETRIES, _size(partial)
    while True:
        try:
            _transfer(url, partial)
            return retries is not RETRIES
        except requests.RequestException as error:
            cause = _transient_cause(url, error)
            if _size(partial) > furthest:
                retries, furthest = RETRIES, _size(partial)
            if not retries.total:
                advice = "What has arrived is kept. Check the network and run the same command again."
                raise AacpipeError(f"Cannot download {url}: {cause}. {advice}") from error
            log.warning("%s: %s. Trying again.", partial.stem, cause)
            retries = retries.increment()
            try:
                retries.sleep(getattr(error.response, "raw", None))
            except InvalidHeader:  # a garbled Retry-After
                retries.sleep()


def _transfer(url: str, partial: Path) -> None:
    """Append to `partial` what one request brings. An HTTPError is a failure that is worth a retry."""
    start = _size(partial)
    # Zenodo has answered the User-Agent of `requests` with HTTP 403.
    headers = {"User-Agent": f"aacpipe/{version('aacpipe')}", "Accept-Encoding": "identity"}
    if start:
        headers["Range"] = f"bytes={start}-"
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        status, content_range = response.status_code, response.headers.get("Content-Range", "")
        if status == 416 and content_range == f"bytes */{start}":
            return  # it was all there
        if status == 416 or (status == 206 and not content_range.startswith(f"bytes {start}-")):
            partial.unlink(missing_ok=True)
            raise requests.HTTPError("the server cannot go on from there")
        if status in (408, 429) or status >= 500:
            raise requests.HTTPError(f"the server answered HTTP {status}", response=response)
        if status not in (200, 206):
            raise AacpipeError(f"Cannot download {url}: the server answered HTTP {status}. Try later, or use --mirror.")
        length = content_range.rpartition("/")[2]
        if status == 200:  # the server sends everything, whatever the Range
            start, length = 0, response.headers.get("Content-Length", "")
        total = int(length) if length.isdecimal() else None
        mode = "ab" if start else "wb"
        with partial.open(mode) as file, progress_bar(partial.stem, total, unit="B", done=start) as bar:
            for chunk in response.iter_content(CHUNK_BYTES):
                bar.update(file.write(chunk))
    if total and _size(partial) < total:
        raise requests.HTTPError("the connection closed early")


def _transient_cause(url: str, error: requests.RequestException) -> str:
    """Name the cause of a failure that a retry may not meet, and raise any other failure."""
    if isinstance(error, ValueError):
        raise AacpipeError(f"{url} is not a usable address. Give a mirror as https://host/folder.") from error
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        advice = "Behind a proxy, set REQUESTS_CA_BUNDLE to its certificate."
        raise AacpipeError(f"The certificate of {url} cannot be verified. {advice}") from error
    return str(error) if isinstance(error, requests.HTTPError) else f"the connection failed ({type(error).__name__})"


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
