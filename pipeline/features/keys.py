"""A recording's content key. This module is light, and so is keying the formats that have a header to go by."""

from pathlib import Path

from ..base.content_keys import UNREADABLE, key_of_bytes, key_of_file
from .parts import parts_of


def key_of_recording(path: Path) -> str:
    """Formats 1 to 3 stored wrong features of some files. Those get a new key, so they alone are extracted again."""
    try:
        key, was_misread = key_of_file(path), _was_misread(path)
    except (OSError, ImportError):  # a machine for training may have no decoder
        return UNREADABLE
    return key_of_bytes(f"{key}, read in full".encode()) if key and was_misread else key


def _was_misread(path: Path) -> bool:
    if not (parts := parts_of(path)):
        from .audio import needs_more_than_a_header

        return needs_more_than_a_header(path)
    field, trailer = parts[0].length_field, parts[0].trailer
    is_stale_rf64 = field and field.stop - field.start == 8 and parts[0].is_understated
    is_oddly_tagged = trailer and not (trailer.rstrip(b" _").isalnum() or trailer.startswith(b"ID3"))
    return bool(parts[1:] or is_stale_rf64 or is_oddly_tagged)
