"""METEOR and SPICE, by the official Java programs that the pycocoevalcap wheel holds."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ...pipeline.base.errors import AacpipeError, needing_extra
from ...pipeline.base.paths import expanded
from .metric import Metric

_PROBE_TIMEOUT_SECONDS = 60

# The jars read text and numbers by the locale, and a Turkish one even changes how they lower the case of "I".
_NEUTRAL_LOCALE = ["-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US"]

# METEOR's parameters for English
_RECALL_WEIGHT = 0.85
_FRAGMENTATION_EXPONENT = 0.2
_MAX_PENALTY = 0.6
_CONTENT_WEIGHT = 0.75  # of a content word; a function word has the rest
_MATCHER_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])  # exact, stem, synonym, paraphrase

# The columns of METEOR's statistics. Each pair is (prediction, reference).
_WORDS = slice(0, 2)
_FUNCTION_WORDS = slice(2, 4)
_MATCHES = slice(4, 20)  # for each matcher, a pair for content words and a pair for function words
_CHUNKS = 20
_MATCHED_WORDS = slice(21, 23)


def meteor(predictions: Sequence[str], references: Sequence[Sequence[str]], jar: str, java: str) -> Metric:
    """Score tokenised captions by METEOR 1.5 (Denkowski and Lavie 2014). The jar aligns words and counts matches."""
    requests = "".join(
        " ||| ".join(["SCORE", *(caption.replace("|||", "") for caption in (*group, prediction))]) + "\n"
        for prediction, group in zip(predictions, references, strict=True)
    )
    reply = _run(java, ["-Xmx2G", "-jar", jar, "-", "-", "-stdio", "-l", "en", "-norm"], stdin=requests)
    try:
        rows = [line.split() for line in reply.stdout.splitlines() if line[:1].isdigit()]  # Java may add its own
        statistics = np.array(rows, dtype=float).reshape(len(predictions), _MATCHED_WORDS.stop)
    except ValueError as error:
        raise AacpipeError(f"{jar} did not answer for every clip. Reinstall pycocoevalcap 1.2.") from error
    perfect = (statistics[:, _MATCHED_WORDS] == statistics[:, _WORDS]).all(axis=1) & (statistics[:, _CHUNKS] == 1)
    statistics[perfect, _CHUNKS] = 0  # one unbroken match of both captions is not fragmented at all
    return Metric(statistics, _meteor_formula)


def _meteor_formula(sums: np.ndarray) -> np.ndarray:
    """Repeat the jar's closing formula, so that resampled corpora need no trips to Java."""
    matches = sums[..., _MATCHES].reshape(*sums.shape[:-1], len(_MATCHER_WEIGHTS), 2, 2)
    matched = np.einsum("...mkp,m,k->...p", matches, _MATCHER_WEIGHTS, [_CONTENT_WEIGHT, 1 - _CONTENT_WEIGHT])
    function_words = sums[..., _FUNCTION_WORDS]
    lengths = _CONTENT_WEIGHT * (sums[..., _WORDS] - function_words) + (1 - _CONTENT_WEIGHT) * function_words
    with np.errstate(divide="ignore", invalid="ignore"):
        precision, recall = np.moveaxis(matched / lengths, -1, 0)
        f_mean = precision * recall / (_RECALL_WEIGHT * precision + (1 - _RECALL_WEIGHT) * recall)
        fragmentation = sums[..., _CHUNKS] / sums[..., _MATCHED_WORDS].mean(axis=-1)
    return np.nan_to_num(f_mean * (1 - _MAX_PENALTY * fragmentation**_FRAGMENTATION_EXPONENT))  # no match scores 0


def spice(predictions: Sequence[str], references: Sequence[Sequence[str]], jar: str, java: str, corenlp: str) -> Metric:
    """Score tokenised captions by SPICE (Anderson et al. 2016). `corenlp` is a class path."""
    clips = [
        {"image_id": number, "test": prediction, "refs": list(group)}
        for number, (prediction, group) in enumerate(zip(predictions, references, strict=True))
    ]
    try:
        with TemporaryDirectory(prefix="aacpipe-spice-") as folder:
            request, answer = Path(folder, "captions.json"), Path(folder, "scores.json")
            request.write_text(json.dumps(clips), encoding="ascii")
            # With -jar, Java would seek CoreNLP in site-packages alone.
            program = ["-Xmx8G", "-cp", jar + os.pathsep + corenlp, "edu.anu.spice.SpiceScorer"]
            _run(java, [*program, str(request), "-out", str(answer), "-silent"])
            scores = {clip["image_id"]: clip["scores"]["All"]["f"] for clip in json.loads(answer.read_bytes())}
        return Metric.mean_of([float(scores[number]) for number in range(len(clips))])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise AacpipeError(f"{jar} did not answer for every clip ({error!r}).") from error


def official_jar(name: str) -> str:
    """Return the path of a jar in the pycocoevalcap package."""
    with needing_extra("java-metrics", "pycocoevalcap==1.2", "It"):
        jar = resources.files("pycocoevalcap") / name
    if not jar.is_file():
        raise AacpipeError(f"{jar} is missing. Reinstall pycocoevalcap 1.2.")
    return str(jar)


def corenlp_class_path() -> str:
    from ...pipeline.downloads.catalogue import find_corenlp  # which is slow to import

    return os.pathsep.join(map(str, find_corenlp()))


def find_java(choice: str | None, *, with_javascript: bool = False) -> str:
    """Return the working Java that `choice` means: a command, a path or a home. None means PATH, then JAVA_HOME."""
    program = expanded(choice) if choice else "java"  # a Path would turn "./java" into a search of PATH
    home = program if choice else os.environ.get("JAVA_HOME")
    java = shutil.which(program) or (home and shutil.which("java", path=Path(home, "bin")))
    if not java and choice:
        raise AacpipeError(f"There is no Java at {choice}. Give --java a java program or a Java home folder.")
    if not java:
        raise AacpipeError("Java is not on PATH. Install Java 11, which runs every metric, or name one with --java.")
    reply = _run(java, ["-version"], timeout=_PROBE_TIMEOUT_SECONDS)
    match = re.search(r'version "(?:1\.)?(\d+)', reply.stderr + reply.stdout)  # 8 for 1.8.0_402, and 17 for 17.0.2
    if not match:
        raise AacpipeError(f"{java} does not answer -version as Java does. Name another with --java.")
    if with_javascript and not _has_javascript(java, int(match[1])):
        raise AacpipeError(f"{java} is Java {match[1]} without a JavaScript engine. Name a Java 8 or 11 with --java.")
    return java


def _has_javascript(java: str, version: int) -> bool:
    """Tell whether Java has its JavaScript engine: always in 8, as a module in 9 to 14, and never since."""
    if version <= 8:
        return version == 8
    return "jdk.scripting.nashorn" in _run(java, ["--list-modules"], timeout=_PROBE_TIMEOUT_SECONDS).stdout


def _run(java: str, arguments: list[str], stdin: str = "", timeout: float | None = None) -> subprocess.CompletedProcess:
    """Run Java to its end under a neutral locale, and turn a failure into one sentence."""
    command, env = [java, *_NEUTRAL_LOCALE, *arguments], dict(os.environ)
    if "_JAVA_OPTIONS" in env:  # this variable overrules the command line
        env["_JAVA_OPTIONS"] += " " + " ".join(_NEUTRAL_LOCALE)
    try:
        reply = subprocess.run(
            command, input=stdin, capture_output=True, encoding="utf-8", errors="replace", env=env, timeout=timeout
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise AacpipeError(f"Cannot run {java}: {error}. Name another Java with --java.") from error
    if reply.returncode:
        lines = [line.strip() for line in (reply.stderr or reply.stdout).splitlines() if line.strip()]
        causes = [line for line in lines if re.search(r"\w(Exception|Error)\b", line) and not line.startswith("at ")]
        complaint = (causes or lines or ["it gave no reason"])[-1]
        raise AacpipeError(f"{java} ended with status {reply.returncode}: {complaint[:300]}")
    return reply
