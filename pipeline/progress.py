"""Progress on stderr: a live bar on a terminal, an occasional plain line in a log file."""

import logging
import sys

from tqdm import tqdm

log = logging.getLogger(__name__)

LOG_FILE_INTERVAL_SECONDS = 20


class _Lines:
    """Turns the redraws of a bar into log lines."""

    def write(self, text: str) -> None:
        if text.strip():
            log.info(text.strip())

    def flush(self) -> None:
        pass


def progress_bar(label: str, total: int | None, *, unit: str = "clip", done: int = 0) -> tqdm:
    """Return a bar with an ETA. It is silent unless the package logs at INFO level, as the command line does."""
    shared = {"desc": label, "total": total, "initial": done, "unit": unit, "unit_scale": unit == "B", "leave": False}
    if sys.stderr.isatty():
        return tqdm(**shared, delay=0.5, dynamic_ncols=True, disable=not log.isEnabledFor(logging.INFO))
    line = "{desc}: {n_fmt}/{total_fmt}, {elapsed} elapsed, ETA {remaining}{postfix}"
    return tqdm(**shared, file=_Lines(), bar_format=line, delay=2, mininterval=LOG_FILE_INTERVAL_SECONDS, miniters=1)
