"""A form: what the panel shows of a selection, and what each of its fields does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from opscope.views.graph.scene import Json
from opscope_engine.errors import InvalidError


@dataclass(frozen=True)
class Field:
    """`apply` gets the text that was typed or chosen. If it returns a `Selection`, that is selected next.

    `value` is the caption of a `button`, and all there is to a `fact`.
    """

    label: str
    value: str = ""
    apply: Callable[[str], Any] | None = None
    kind: Literal["text", "choice", "button", "fact"] = "text"
    options: Sequence[tuple[str, str]] = ()
    """Values with their captions."""
    hint: str = ""
    help: str = ""
    note: str = ""
    link: str | None = None
    """A tensor that a click on the note selects."""


@dataclass(frozen=True)
class Form:
    target: tuple[str, str]
    title: str
    sections: dict[str, list[Field]]
    colour: str | None = None
    problem: str | None = None
    help: str = ""

    def apply(self, key: str, text: str) -> Any:
        for title, fields in self.sections.items():
            for field in fields:
                if _key(title, field) == key and field.apply:
                    # What is typed again must not make trained weights anew.
                    is_as_it_was = field.kind != "button" and text == field.value
                    return None if is_as_it_was else field.apply(text)
        raise InvalidError(f"{self.target[1]!r} has no field {key!r}")

    def as_json(self) -> Json:
        sections = [
            {"title": title, "fields": [_field_json(title, field) for field in fields]}
            for title, fields in self.sections.items()
            if fields
        ]
        return {**vars(self), "sections": sections}


def button(caption: str, press: Callable[[], Any], help: str = "") -> Field:
    return Field("", caption, lambda _: press(), "button", help=help)


def choices(values: Sequence[str], current: str) -> list[tuple[str, str]]:
    return [(value, value) for value in dict.fromkeys([*values, current])]


def _key(title: str, field: Field) -> str:
    return f"{title}/{field.label or field.value}"


def _field_json(title: str, field: Field) -> Json:
    return {name: value for name, value in vars(field).items() if name != "apply"} | {"key": _key(title, field)}
