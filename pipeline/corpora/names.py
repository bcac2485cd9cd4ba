"""When two spellings are the same file name."""

import re
import unicodedata

# In order of preference, for a clip that is on disk in several formats: lossless, lossy, then video.
AUDIO_SUFFIXES = (
    *("wav", "wave", "flac", "aiff", "aif", "aifc", "w64", "rf64", "bwf", "caf", "au", "snd", "sph", "wv", "ape"),
    *("ogg", "oga", "opus", "m4a", "m4b", "aac", "mp3", "mp2", "mka", "weba", "wma", "ac3", "amr"),
    *("mp4", "m4v", "mov", "mkv", "webm", "avi", "ogv", "mpg", "mpeg", "wmv", "flv", "3gp", "mts", "m2ts"),
)
ARRAY_SUFFIX = ".npy"
_SUFFIX_SET = frozenset(AUDIO_SUFFIXES)
_IDLE_STEPS = re.compile(r"(?<![^/])\./|(?<=[^/]/)/+")  # "./" and doubled slashes
_GUARDS = re.compile(r"^'+(?=\s*[=+@-])")  # a table's reader removes one, which may have been the name's own


def name_key(name: str) -> str:
    """Return what a name's spellings share, whatever their Unicode form and slashes. Case and spaces count."""
    if name[-1:].isspace() and is_audio_name(name.rstrip()):  # but not those after the suffix, which nobody can see
        name = name.rstrip()
    key = unicodedata.normalize("NFC", name).replace("\\", "/")
    return _IDLE_STEPS.sub("", key) if "./" in key or "//" in key else key


def split_audio_suffix(name: str) -> tuple[str, str]:
    """Return the stem and the lower-case audio suffix. "take.2" has none, so it is all stem."""
    stem, dot, suffix = name.rpartition(".")
    suffix = suffix.lower()
    return (stem, suffix) if dot and suffix in _SUFFIX_SET else (name, "")


def is_audio_name(name: str) -> bool:
    return bool(split_audio_suffix(name)[1])


def stem_key(name: str) -> str:
    """Return what "x.wav" and "x.flac" share."""
    return split_audio_suffix(name_key(name))[0]


def loose_stem(name: str) -> str:
    """Return the stem without its case, outer spaces and odd kinds of space: a last resort for matching."""
    stem = unicodedata.normalize("NFKC", split_audio_suffix(name.rstrip())[0]).replace("\r\n", "\n")
    return _GUARDS.sub("", stem).strip().casefold()
