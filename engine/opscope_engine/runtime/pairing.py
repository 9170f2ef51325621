"""Which outputs of a net feed which of its inputs in the next run."""

import re
from collections.abc import Callable, Mapping

from opscope_engine.containers import when_present
from opscope_engine.errors import FeedError, InvalidError
from opscope_engine.graph import Net
from opscope_engine.graph.inference import compatible
from opscope_engine.graph.signatures import aliases, signature_names
from opscope_engine.runtime.feeds import accepted, input_name
from opscope_engine.tensors import TensorInfo

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_EARLIER = {"past", "prev", "previous", "old", "init", "initial", "in", "input", "inputs"}
_LATER = {"present", "next", "new", "updated", "final", "last", "n", "out", "output", "outputs"}
_CELLS = re.compile("(h|c|state)[0n]", re.IGNORECASE)


def given_pairs(net: Net, mapping: Mapping[str, str]) -> dict[str, str]:
    """The user's, checked: the input for each output."""
    pairs: dict[str, str] = {}
    outputs = net.outputs
    for given, key in mapping.items():
        output = aliases(net, "outputs").get(given, given)
        if output not in outputs:
            raise InvalidError(
                f"carry maps outputs to inputs, but the net has no output {output!r}; "
                f"it gives {', '.join(map(repr, outputs))}"
            )
        if not isinstance(key, str | int):
            raise InvalidError(f"carry must map output {output!r} to the name of one input, not to {key!r}")
        if (name := input_name(net, key)) in pairs.values():
            raise InvalidError(f"carry feeds input {name!r} from two outputs")
        if not _can_feed(outputs[output], expected := accepted(net, name)):
            raise FeedError(f"output {output!r} is {outputs[output]}, so it cannot feed input {name!r}, {expected}")
        pairs[output] = name
    return pairs


def pairs_by_name(net: Net) -> dict[str, str]:
    """Names pair if they differ only in words for before and after, as `present.0.key` and `past_key_values.0.key`."""
    outputs = net.outputs
    known_as = signature_names(net)
    stems = {name: _stem(known_as.get(name, name)) for name in (*net.inputs, *outputs)}
    return _one_to_one(
        net,
        lambda output, name: (
            bool(stems[name]) and stems[name] == stems[output] and _can_feed(outputs[output], accepted(net, name))
        ),
    )


def pairs_by_shape(net: Net) -> dict[str, str]:
    """For a converter's names, such as `Identity_1`. The first input is taken for the signal."""
    inputs, outputs = dict(list(net.inputs.items())[1:]), net.outputs

    def fits(output: str, name: str) -> bool:
        if name not in inputs or not (shape := inputs[name].shape) or not (given := outputs[output].shape):
            return False
        # A size that is open fits anything, which is no sign of a pair.
        fixed = [[size if isinstance(size, int) else None for size in sizes] for sizes in (shape, given)]
        return any(fixed[0]) and fixed[0] == fixed[1] and inputs[name].dtype == outputs[output].dtype

    return _one_to_one(net, fits)


def _can_feed(output: TensorInfo, taken: TensorInfo) -> bool:
    return compatible(*(TensorInfo(end.shape, when_present(end.dtype)) for end in (output, taken)))


def _stem(name: str) -> tuple[str, ...]:
    """Empty for a name that says nothing but which side it is on."""
    name = re.sub(r"^serving_default_|:0$|(?<=past)_key_values?|(?<=present)_key_values?", "", name)
    name = "_".join(found[1] if (found := _CELLS.fullmatch(part)) else part for part in re.split(r"[\W_]", name))
    words = [word.lower() for word in _WORD.findall(name)]
    stem = tuple(word for word in words if word not in _EARLIER and word not in _LATER)
    if {"past", "present"}.intersection(words):
        return stem or ("past",)
    return () if all(map(str.isdecimal, stem)) else stem


def _one_to_one(net: Net, fits: Callable[[str, str], bool]) -> dict[str, str]:
    inputs = net.inputs
    found = [(output, name) for output in net.outputs for name in inputs if output != name and fits(output, name)]
    pairs = dict(found)
    if len(set(pairs.values())) < len(found):
        choices = ", ".join(f"{output!r} to {name!r}" for output, name in found)
        raise InvalidError(
            f"names and shapes do not tell which output feeds which input: it could be {choices}. "
            "Say so, with carry={output: input}."
        )
    return pairs
