"""The stepper's row for a model with state, as `frontend/src/stepper/timeline.ts` reads it, and as text."""

from typing import Any

import numpy as np

from opscope.state.stepping.playback import Playback

_MOST_COLUMNS = 400
_LONGEST_CAPTION = 300


def timeline(playback: Playback) -> dict[str, Any]:
    done = len(playback.chosen)
    starts = np.arange(0, done, max(-(-done // _MOST_COLUMNS), 1))
    return {
        "unit": playback.unit,
        "index": playback.index,
        "length": playback.length,
        "done": done,
        "ended": playback.has_ended,
        "caption": playback.caption[-_LONGEST_CAPTION:],
        "state": [f"{output} → {name}" for output, name in playback.carry.pairs.items()]
        + [f"variable {name}" for name in playback.carry.variables],
        "starts": starts.tolist(),
        "outputs": [{"name": name, **_columns(ranges[:done], starts)} for name, ranges in playback.ranges.items()],
    }


def timeline_text(playback: Playback) -> str:
    place = f"{playback.unit.title()} {playback.index}" + (", the last" if playback.has_ended else "")
    return f"{place}{f' ({playback.caption})' if playback.caption else ''}, carrying {playback.carry}"


def _columns(ranges: list[tuple[float, float]], starts: Any) -> dict[str, list[float | None]]:
    """Several frames may share a column, and no spike is lost. `None` stands for what is not finite."""
    if not ranges:
        return {"low": [], "high": []}
    lows, highs = np.array(ranges).T
    ends = {"low": np.minimum.reduceat(lows, starts), "high": np.maximum.reduceat(highs, starts)}
    return {end: [float(each) if np.isfinite(each) else None for each in values] for end, values in ends.items()}
