"""Setting a planned scene among sounds without a label: an ambience below its events, and strangers between them.

A model that has heard only its labels names one for everything. The sounds here are the user's other audio, labelled
sounds that are warped past recognition, and computed ones.
"""

import math
from dataclasses import replace

from .scenes import COMPUTED, Event, Palette, Scene, plan_event, plan_scene, rounded
from .strangers import Random, between

_ONLY_AMBIENCE, _ONLY_STRANGER = 0.1, 0.1  # chances of a scene
_AMBIENCE, _AMBIENCE_IF_SOLO, _STRANGER = 0.7, 0.2, 0.3  # below a scene without a background, and beside each event
_OTHER, _WARPED = 0.65, 0.3  # chances of where a sound comes from
_ABOVE_AMBIENCE_DB = -2, 14
_MARGIN_SECONDS = 2.5  # of ambience before and after the events, at most


def plan_surrounded_scene(palette: Palette, random: Random) -> Scene:
    choice = random.random()
    if choice < _ONLY_AMBIENCE:
        seconds = round(random.uniform(5, 12), 3)
        return Scene(seconds, (), None, None, ambience=_ambience(palette, seconds, random.uniform(-45, -18), random))
    if choice < _ONLY_AMBIENCE + _ONLY_STRANGER:
        stranger = _stranger(palette, 0, random.uniform(-10, 0), random)
        return Scene(stranger.seconds, (), None, None, (stranger,))
    scene = plan_scene(palette, random)
    is_solo = len(scene.events) == 1 and scene.events[0].seconds == scene.seconds
    has_ambience = not scene.background and random.random() < (_AMBIENCE_IF_SOLO if is_solo else _AMBIENCE)
    scene = scene if is_solo else _with_strangers(scene, palette, random)
    return _over_ambience(scene, palette, random) if has_ambience else scene


def _with_strangers(scene: Scene, palette: Palette, random: Random) -> Scene:
    """Put strangers before, between and after the events, which move up to make room."""
    strangers, groups, delay, end = [], [], 0.0, 0.0
    for group in (*scene.groups, ()):
        if random.random() < _STRANGER:
            strangers.append(_stranger(palette, end + delay + random.uniform(0, 0.5), 0, random))
            delay += strangers[-1].seconds + random.uniform(0.5, 1.5)
        if group:
            groups.append(tuple(_delayed(event, delay) for event in group))
            end = max(event.end for event in group)
    seconds = round(scene.seconds + delay, 3)
    background = scene.background and scene.background._replace(seconds=seconds)
    return Scene(seconds, tuple(groups), background, scene.noise, tuple(strangers))


def _over_ambience(scene: Scene, palette: Palette, random: Random) -> Scene:
    """Add an ambience, and give each event a level above it."""
    before, after = random.uniform(0, _MARGIN_SECONDS, 2)
    level_db, clearer_db = random.uniform(-52, -30), random.uniform(0, 12) * (random.random() < 0.4)

    def placed(event: Event) -> Event:
        peak_db = level_db + clearer_db + random.uniform(*_ABOVE_AMBIENCE_DB) + event.sound.crest_db
        return _delayed(event._replace(peak_db=min(peak_db, -1)), before)

    seconds = round(float(before + scene.seconds + after), 3)
    groups, strangers = tuple(tuple(map(placed, group)) for group in scene.groups), tuple(map(placed, scene.strangers))
    return Scene(seconds, groups, None, None, strangers, _ambience(palette, seconds, level_db, random))


def _stranger(palette: Palette, start: float, level: float, random: Random) -> Event:
    if random.random() < _OTHER and (sound := palette.draw([Palette.OTHER], (), random)):
        return plan_event(sound, start, level, random, between(0.7, 1.4, random))
    # A steady sound such as rain is still rain at any speed.
    if random.random() < _WARPED and (sound := palette.draw(palette.events, (), random)) and not sound.is_steady:
        speed = math.exp(random.uniform(0.65, 1.3) * random.choice([-1, 1]))
        event = plan_event(sound, start, level, random, speed)
        return event._replace(sound=replace(sound, labels=()), is_reversed=random.random() < 0.5)
    seconds, peak_db = between(0.4, 5, random), level + random.uniform(-14, -5)
    return rounded(Event(COMPUTED, start, seconds, 0, 1, peak_db, int(random.integers(2**32))))


def _ambience(palette: Palette, seconds: float, level_db: float, random: Random) -> Event:
    sound = (random.random() < _OTHER and palette.draw([Palette.AMBIENCE], (), random)) or COMPUTED
    offset = 0 if sound.is_computed else random.uniform(0, sound.seconds)
    peak_db, tone = min(level_db + sound.crest_db, -1), int(random.integers(2**32))
    return rounded(Event(sound, 0, seconds, offset, between(0.7, 1.4, random), peak_db, tone))


def _delayed(event: Event, seconds: float) -> Event:
    return rounded(event._replace(start=event.start + seconds))
