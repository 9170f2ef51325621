"""One attempt to read outputs as a head: what the user set, what was worked out, and whether it fits."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opscope_engine.analysis.nms.box_formats import BOX_FORMATS, to_xyxy
from opscope_engine.analysis.nms.heads.outputs import Outputs
from opscope_engine.tensors import Array

ACTIVATIONS = ("none", "sigmoid", "softmax")

_SLACK = 0.02
"""A quantised probability may lie a step outside 0..1."""
_MOST_JUDGED = 20
_NORMALISED_REACH = 2.5
_SOUND_SHARE = 0.6


class Misfit(Exception):
    """Why the outputs are not of this head."""


@dataclass(frozen=True, eq=False)
class Rows:
    """`[N, 4]` corners in the input's pixels, with a score and a class each."""

    boxes: Array
    scores: Array
    classes: Array


@dataclass(eq=False)
class Attempt:
    outputs: Outputs
    given: Mapping[str, Any]
    is_guess: bool
    used: dict[str, Any] = field(default_factory=dict)
    """The settings that this head has, as given or worked out."""
    assumptions: list[str] = field(default_factory=list)

    @property
    def size(self) -> Array:
        return np.array(self.outputs.frame.size, np.float32)

    def require(self, holds: object, reason: str) -> None:
        if not holds:
            raise Misfit(reason)

    def expect(self, holds: object, reason: str) -> None:
        """A sign in the values. It rules out a guess, but the user's own choice gets only a remark."""
        if not holds:
            self.require(not self.is_guess, reason)
            self.assumptions.append(f"This head may be the wrong one: {reason}.")

    def setting(self, name: str, likely: Any, sentence: str = "") -> Any:
        if name not in self.given and sentence:
            self.assumptions.append(sentence)
        self.used[name] = self.given.get(name, likely)
        return self.used[name]

    def probabilities(self, scores: Array, likely: str = "sigmoid") -> Array:
        """`[N, columns]`, through `likely` if they are logits."""
        likely = "none" if is_probability(scores) else likely
        sentence = "" if likely == "none" else f"The scores are logits, and go through a {likely}."
        activation = self.setting("activation", likely, sentence)
        return scores if activation == "none" else sigmoid(scores) if activation == "sigmoid" else softmax(scores)

    def in_pixels(self, boxes: Array, scores: Array, formats: tuple[str, ...]) -> Array:
        """Boxes that the model has decoded, in the first of `formats` that makes the most sense of the best."""
        best = boxes[best_rows(scores)]
        normalized = bool(len(best) and np.median(np.abs(best).max(axis=1)) < _NORMALISED_REACH)
        units = "run from 0 to 1" if normalized else "are in the input's pixels"
        scale = np.tile(self.size, 2) if self.setting("normalized", normalized, f"Coordinates {units}.") else 1
        shares = [self.sound_share(to_xyxy(best, name) * scale) for name in formats]
        likely = next(name for name, share in zip(formats, shares, strict=True) if share >= max(shares) - 0.1)
        sentence = f"A box is {', '.join(BOX_FORMATS[likely].columns)}."
        return np.asarray(to_xyxy(boxes, self.setting("box_format", likely, sentence)) * scale)

    def sound_share(self, corners: Array) -> float:
        """Of boxes that have a size, and lie about the picture."""
        sizes, centres = corners[:, 2:] - corners[:, :2], (corners[:, 2:] + corners[:, :2]) / 2
        sound = (sizes >= 1) & (sizes < 3 * self.size) & (np.abs(centres / self.size - 0.5) < 0.55)
        return float(sound.all(axis=1).mean()) if len(corners) else 1

    def expect_sound(self, rows: Rows) -> None:
        share = self.sound_share(rows.boxes[best_rows(rows.scores)])
        self.expect(share >= _SOUND_SHARE, f"{1 - share:.0%} of the best boxes have no size, or miss the picture")


def best_rows(scores: Array) -> Array:
    """A detector does not learn to make the other rows mean anything."""
    scored = np.flatnonzero(scores > 0)
    best = scored[np.argsort(-scores[scored], kind="stable")[:_MOST_JUDGED]]
    return best[scores[best] >= scores[best[:1]] / 2]


def by_best_class(corners: Array, by_class: Array, first_class: int = 0) -> Rows:
    return Rows(corners, by_class.max(axis=1), by_class.argmax(axis=1) + first_class)


def around(centres: Array, sizes: Array) -> Array:
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def is_probability(values: Array) -> bool:
    return not ((values < -_SLACK) | (values > 1 + _SLACK)).any()


def sums_to_one(rows: Array) -> bool:
    return rows.shape[1] > 1 and is_probability(rows) and bool(np.median(np.abs(rows.sum(axis=1) - 1)) < _SLACK)


def is_whole(values: Array) -> bool:
    return bool((np.isfinite(values) & (values == np.rint(values))).all())


def sigmoid(logits: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-logits)))


def softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))
