"""METEOR, SPICE and SPIDEr, which only the official Java programs may compute."""

from dataclasses import dataclass


@dataclass(frozen=True)
class OfficialOptions:
    """Which Java metrics to add, and the Java to run them with: a program, a Java home, or None for the default."""

    meteor: bool = False
    spice: bool = False
    java: str | None = None
