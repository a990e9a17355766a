"""Each story starts from `adopt --cluster demo`, and ends in the account."""

import pytest

from tests.engine.scene import TERRAFORM, Scene


@pytest.fixture
def scene(box):
    return Scene(box)


@pytest.fixture
def adopt(scene, undrift):
    def run(*more):
        assert undrift("adopt", "--cluster", "demo", "--trust", TERRAFORM, *more, "--yes").status == 0
        scene.box.advance(60)
        scene.hush()

    return run


@pytest.fixture
def healthy(undrift):
    return lambda: undrift("paths", "--cluster", "demo").status == 0
