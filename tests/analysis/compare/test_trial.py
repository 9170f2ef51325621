"""A seeded part of the trial in `benchmarks/verdict`: real converters, on sound models and on ones with a fault."""

import pytest

from benchmarks.verdict.cases import Case
from benchmarks.verdict.scoring import score
from tests.corpus import shared_path

PAIRS = [
    *(("mnist", tool) for tool in ("mnn", "basic", "fp16", "qdq", "dynamic")),
    ("resnet8_float", "mnn"),
    ("dtln", "dynamic"),
    ("silero_vad_lstm", "basic"),
]


@pytest.mark.parametrize(("subject", "tool"), PAIRS)
def test_a_sound_pair_has_no_suspect_and_a_planted_fault_is_named(tmp_path, subject, tool):
    shared_path("corpus")
    for fault, kind in ((0, "sound"), (1, "fault"), (3, "fault")):
        outcome = score(Case(subject, tool, fault), tmp_path)
        assert (outcome.kind, outcome.is_right, outcome.is_misleading) == (kind, True, False), outcome
