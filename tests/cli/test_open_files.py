"""A login's usual limit on open files is below the number of calls that may be in flight."""

import psutil
import pytest

from cli.subcommands import SIMWARDEN
from tests.support.waiting import wait_for


@pytest.mark.parametrize("command", [["run", "gateway"], ["sandbox", "--port", "0"]])
def test_both_ends_of_a_call_raise_the_limit(start_process, env, sandbox, command):
    limited = ["sh", "-c", 'ulimit -Sn 1024 && echo limited && exec "$@"', "sh"]
    process = start_process([*limited, *SIMWARDEN, *command], env | sandbox.env)
    wait_for(lambda: "limited" in process.log())
    wait_for(lambda: psutil.Process(process.pid).rlimit(psutil.RLIMIT_NOFILE)[0] > 1024)
