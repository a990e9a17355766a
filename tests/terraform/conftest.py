from functools import partial

import pytest

from tests.terraform.workspace import Workspace


@pytest.fixture
def workspace(bare, tmp_path):
    """Opens the configuration in one of this folder's subfolders."""
    return partial(Workspace, bare, tmp_path)
