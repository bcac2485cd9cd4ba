"""Finding and running Java, and the official jars that the pycocoevalcap wheel holds."""

import os
import re
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.paths import expanded

PROBE_TIMEOUT_SECONDS = 60

# The jars read text and numbers by the locale, and a Turkish one even changes how they lower the case of "I".
_NEUTRAL_LOCALE = ["-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US"]


def find_java(choice: str | None) -> str:
    """Return the program that `choice` means: a command, a path or a Java home. None means PATH, then JAVA_HOME."""
    if choice:
        path = expanded(choice)  # a Path would turn "./java" into a search of PATH
        found = shutil.which(path) or _java_in(path)
        if not found:
            raise AacpipeError(f"There is no Java at {choice}. Give --java a java program or a Java home folder.")
    else:
        found = shutil.which("java") or _java_in(os.environ.get("JAVA_HOME"))
        if not found:
            raise AacpipeError(
                "Java is not on PATH. Install Java 11, which runs every metric, or name one with --java."
            )
    return found


def official_folder(metric: str) -> Path:
    """Return the folder of one metric's jars. It is only ever read."""
    spec = find_spec("pycocoevalcap")
    for package in (spec and spec.submodule_search_locations) or ():
        if any(Path(package, metric).glob("*.jar")):
            return Path(package, metric)
    raise AacpipeError(
        "The official jars are not installed. Add the extra java-metrics: `pip install pycocoevalcap==1.2`."
    )


def major_version(java: str) -> int:
    """Return 8 for "1.8.0_402" and 17 for "17.0.2"."""
    reply = run_java(java, ["-version"], timeout=PROBE_TIMEOUT_SECONDS)
    version = re.search(r'version "(?:1\.)?(\d+)', reply.stderr + reply.stdout)
    if not version:
        raise AacpipeError(f"{java} does not answer -version as Java does. Name another with --java.")
    return int(version[1])


def has_javascript(java: str) -> bool:
    """Tell whether Java has its JavaScript engine: always in 8, as a module in 9 to 14, and never since."""
    version = major_version(java)
    if version <= 8:
        return version == 8
    return "jdk.scripting.nashorn" in run_java(java, ["--list-modules"], timeout=PROBE_TIMEOUT_SECONDS).stdout


def run_java(
    java: str, arguments: list[str], *, stdin: str = "", timeout: float | None = None
) -> subprocess.CompletedProcess[str]:
    """Run Java to its end under a neutral locale, and turn a failure into one sentence."""
    environment = dict(os.environ)
    if "_JAVA_OPTIONS" in environment:  # this variable overrules the command line
        environment["_JAVA_OPTIONS"] += " " + " ".join(_NEUTRAL_LOCALE)
    try:
        reply = subprocess.run(
            [java, *_NEUTRAL_LOCALE, *arguments],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=environment,
            timeout=timeout,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise AacpipeError(f"Cannot run {java}: {error}. Name another Java with --java.") from error
    if reply.returncode:
        raise AacpipeError(f"{java} ended with status {reply.returncode}: {_complaint(reply.stderr or reply.stdout)}")
    return reply


def _java_in(home: str | None) -> str | None:
    return shutil.which("java", path=Path(home, "bin")) if home else None


def _complaint(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip()] or ["it gave no reason"]
    causes = [line for line in lines if re.search(r"\w(Exception|Error)\b", line) and not line.startswith("at ")]
    return (causes or lines)[-1][:300]
