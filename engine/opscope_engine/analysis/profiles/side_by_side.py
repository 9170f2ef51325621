"""Two profiles in one table. They may be of different nets, such as a float one and its quantised twin."""

from collections import defaultdict
from typing import Literal

from opscope_engine.runtime.profile import Profile
from opscope_engine.units import seconds_text


def side_by_side(profile: Profile, other: Profile, key: Literal["name", "op"]) -> list[tuple[str, ...]]:
    """A row for each node name or op that took time in either, the largest difference first."""
    ours, theirs = _times(profile, key), _times(other, key)
    changes = {name: ours.get(name, 0.0) - theirs.get(name, 0.0) for name in ours | theirs}

    def row(name: str) -> tuple[str, ...]:
        times = (seconds_text(side[name]) if name in side else "absent" for side in (ours, theirs))
        return name, *times, "-+"[changes[name] >= 0] + seconds_text(abs(changes[name]))

    timed = [name for name in changes if ours.get(name) or theirs.get(name)]
    return list(map(row, sorted(timed, key=lambda name: -abs(changes[name]))))


def _times(profile: Profile, key: str) -> dict[str, float]:
    times: dict[str, float] = defaultdict(float)
    for node in profile.nodes:
        times[getattr(node, key)] += node.seconds
    return {**times, "(unplaced)": sum(seconds for _, seconds in profile.unplaced)}
