"""One file over HTTP, whatever the network does. It gets its name only once it is whole and verified."""

import hashlib
import logging
import re
import time
from importlib.metadata import version
from pathlib import Path

from ..base.errors import AacpipeError
from ..base.progress import progress_bar

log = logging.getLogger(__name__)

CHUNK_BYTES = 1 << 16
TIMEOUT_SECONDS = 60  # of silence, not in all
RETRY_WAITS_SECONDS = (1, 2, 4, 8, 16, 30)  # an attempt that gets further than any before starts these over
MAX_RETRY_AFTER_SECONDS = 120


class _Interrupted(Exception):
    """A failure that another attempt may not meet."""

    def __init__(self, cause: str, retry_after: int = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


def fetch(url: str, path: Path, *, checksum: str | None) -> None:
    """Download `url` to `path`, going on from what an earlier call left. The caller holds the folder's lock.

    `checksum` is an MD5 or a SHA-256.
    """
    partial = path.with_name(f"{path.name}.part")
    resumed = partial.exists()
    resumed |= _transfer_with_retries(url, partial)
    if checksum is not None and (found := digest_like(checksum, partial)) != checksum:
        partial.unlink()
        if resumed:  # the pieces may be of two different files
            log.warning("%s has the wrong checksum after resuming. Fetching it again from the start.", path.name)
            _transfer_with_retries(url, partial)
            found = digest_like(checksum, partial)
        if found != checksum:
            partial.unlink(missing_ok=True)
            raise AacpipeError(
                f"{url} arrived with the wrong checksum ({found}, not {checksum}) and was deleted. "
                "Run the command again. If this repeats, a proxy or the server is sending something else."
            )
    partial.replace(path)


def digest_like(checksum: str, path: Path) -> str:
    algorithm = "md5" if len(checksum) == 32 else "sha256"
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()


def _transfer_with_retries(url: str, partial: Path) -> bool:
    """Fill `partial`, and tell whether that took more than one attempt."""
    furthest, failures, retried = _size(partial), 0, False
    while True:
        try:
            _transfer(url, partial)
            return retried
        except _Interrupted as error:
            if _size(partial) > furthest:
                furthest, failures = _size(partial), 0
            if failures == len(RETRY_WAITS_SECONDS):
                raise AacpipeError(
                    f"Cannot download {url}: {error}. What has arrived is kept. "
                    "Check the network and run the same command again."
                ) from error
            wait = max(RETRY_WAITS_SECONDS[failures], min(error.retry_after, MAX_RETRY_AFTER_SECONDS))
            log.warning("%s: %s. Trying again in %d s.", partial.stem, error, wait)
            time.sleep(wait)
            failures, retried = failures + 1, True


def _transfer(url: str, partial: Path) -> None:
    import requests  # scoring imports this module, and should not wait for that

    start = _size(partial)
    # Zenodo has answered the User-Agent of `requests` with HTTP 403.
    headers = {"User-Agent": f"aacpipe/{version('aacpipe')}", "Accept-Encoding": "identity"}
    if start:
        headers["Range"] = f"bytes={start}-"
    try:
        with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
            status, content_range = response.status_code, response.headers.get("Content-Range", "")
            if status == 416 and content_range == f"bytes */{start}":
                return  # it was all there
            if status == 416 or (status == 206 and not content_range.startswith(f"bytes {start}-")):
                partial.unlink(missing_ok=True)
                raise _Interrupted("the server cannot go on from there")
            _check_status(url, status, response.headers.get("Retry-After", ""))
            if status == 200:  # the server ignores Range, and sends everything
                start = 0
            total = _trailing_number(content_range if status == 206 else response.headers.get("Content-Length", ""))
            with (
                partial.open("ab" if start else "wb") as file,
                progress_bar(partial.stem, total, unit="B", done=start) as bar,
            ):
                for chunk in response.iter_content(CHUNK_BYTES):
                    bar.update(file.write(chunk))
    except requests.exceptions.SSLError as error:
        if "CERTIFICATE_VERIFY_FAILED" not in str(error):
            raise _Interrupted("the secure connection broke") from error
        raise AacpipeError(
            f"The certificate of {url} cannot be verified. Behind a proxy, set REQUESTS_CA_BUNDLE to its certificate."
        ) from error
    except requests.RequestException as error:
        if isinstance(error, ValueError):
            raise AacpipeError(f"{url} is not a usable address. Give a mirror as https://host/folder.") from error
        raise _Interrupted(f"the connection failed ({type(error).__name__})") from error
    if total is not None and _size(partial) < total:
        raise _Interrupted("the connection closed early")


def _check_status(url: str, status: int, retry_after: str) -> None:
    if status in (408, 429) or status >= 500:
        raise _Interrupted(f"the server answered HTTP {status}", int(retry_after) if retry_after.isdecimal() else 0)
    if status not in (200, 206):
        raise AacpipeError(f"Cannot download {url}: the server answered HTTP {status}. Try later, or use --mirror.")


def _trailing_number(header: str) -> int | None:
    number = re.search(r"\d+$", header)
    return int(number[0]) if number else None


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
