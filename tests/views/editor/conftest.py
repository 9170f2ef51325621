import pytest

import opscope
from tests.views.editor.hand import Hand


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """Files and drafts go to a folder of the test's own."""
    monkeypatch.setenv("OPSCOPE_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def hand_on():
    """`hand_on(net_or_path, feeds)` opens a builder, and gives the hand that works its canvas."""
    builders = []

    def open_builder(*arguments):
        builders.append(opscope.Builder(*arguments))
        return Hand(builders[-1])

    yield open_builder
    for builder in builders:
        builder.close()
