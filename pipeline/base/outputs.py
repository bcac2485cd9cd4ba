"""Files that a user names for a result. They are checked before the work, which can take long."""

import os
import re
from pathlib import Path


def objection_to(path: Path, earlier_start: str | None) -> str:
    """Why a result can't go to `path`, if so. It may replace only a file that starts as the pattern says, if any."""
    if path.is_dir():
        return f"{path} is a folder. Name a file."
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not path.exists() and not (folder.is_dir() and os.access(folder, os.W_OK)):
        return f"Cannot write {path}: {folder} is not a folder that you can write to."
    if path.is_file() and path.stat().st_size:
        with path.open(encoding="utf-8", errors="replace") as file:
            if earlier_start is None or not re.match(earlier_start, file.read(1 << 12)):
                way_out = "Choose another name, or delete it first."
                return f"{path} holds something else, or something that may be yours. {way_out}"
    return ""
