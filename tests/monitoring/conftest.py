from contextlib import ExitStack, closing
from itertools import count

import pytest

from tests.support.processes import Roles
from tests.support.stack import fresh_installation, variables


@pytest.fixture(scope="module")
def shared_env(stack):
    with fresh_installation(stack) as values:
        yield values | variables(api_port=0, session_timeout_s=3)


@pytest.fixture(scope="module")
def start(shared_env, tmp_path_factory):
    """Starts roles that last until the end of the file, and does not wait for them."""
    logs, numbers, processes = tmp_path_factory.mktemp("logs"), count(), []

    def start(*roles, **extra):
        log = logs / f"{'-'.join(roles)}-{next(numbers)}.log"
        process = Roles(roles, shared_env | variables(**extra), log)
        processes.append(exits.enter_context(closing(process)))
        return process

    with ExitStack() as exits:
        yield start
        for process in processes:
            assert "Traceback" not in process.log()
