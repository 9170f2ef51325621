import tomllib
from pathlib import Path

from packaging.requirements import Requirement

from opscope_engine.optional import REQUIREMENTS


def test_each_hint_names_a_package_of_an_extra_within_its_upper_bound():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    declared = [Requirement(each) for extra in project["optional-dependencies"].values() for each in extra]
    for hint in map(Requirement, REQUIREMENTS.values()):
        same = next(each for each in declared if (each.name, each.extras) == (hint.name, hint.extras))
        assert {bound for bound in same.specifier if bound.operator == "<"} <= set(hint.specifier)
