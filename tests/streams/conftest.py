import sys
from pathlib import Path

import pytest

from tests.support.processes import Roles
from tests.support.stack import variables


@pytest.fixture
def spawn_faulty(env, start_process):
    def start(fault, **extra_env):
        program = [sys.executable, "-P", str(Path(__file__).with_name("faulty_worker.py"))]
        return start_process(["cards"], env | variables(FAULT=fault, **extra_env), fault, Roles, program=program)

    return start
