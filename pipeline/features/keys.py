"""A recording's content key. This module is light, and so is keying the formats that have a header to go by."""

from pathlib import Path

from ..audio.parts import WAV_FORMS, Part, parts_of
from ..base.content_keys import UNREADABLE, key_of_bytes, key_of_file


def key_of_recording(path: Path) -> str:
    """Return the key of a file's bytes, or a new one if an earlier release stored wrong features under that."""
    try:
        key, mark = key_of_file(path), _mark_of_misreading(path)
    except (OSError, ImportError):  # a machine for training may have no decoder
        return UNREADABLE
    return key_of_bytes(f"{key}, {mark}".encode()) if key and mark else key


def _mark_of_misreading(path: Path) -> str:
    """Return the words for the latest mending that changed how this file is read, if any did."""
    if not (parts := parts_of(path)):
        from ..audio.decoding import needs_more_than_a_header

        return "read in full" if needs_more_than_a_header(path) else ""
    if any(map(_was_misread_by_format_4, parts)):
        return "read past its header"
    return "read in full" if parts[1:] or _was_misread_by_format_3(parts[0]) else ""


def _was_misread_by_format_4(part: Part) -> bool:
    if part.form == b"fLaC":
        return part.changes_rate or bool(part.header)
    is_past_32_bits = part.form == b"RIFF" and part.actual >= 1 << 32
    return part.actual > part.declared and (part.form not in WAV_FORMS or is_past_32_bits or bool(part.trailer))


def _was_misread_by_format_3(part: Part) -> bool:
    is_stale_rf64 = part.form == b"RF64" and part.actual > part.declared
    is_oddly_tagged = part.trailer and not (part.trailer.rstrip(b" _").isalnum() or part.trailer.startswith(b"ID3"))
    return part.form in WAV_FORMS and bool(is_stale_rf64 or is_oddly_tagged)
