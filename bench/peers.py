"""Builds and runs the peers. Their sources are in a folder that the user names, and are no part of this project."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import jgo
import platformdirs
from redis import Redis

from deploy.sandbox.client import SandboxClient
from deploy.stack.downloads import fetch_programs
from deploy.stack.servers import Stack
from deploy.stack.settings import load_download_settings

_QUIX = "quixstreams==3.28.1"
_STREAMS = "org.apache.kafka:kafka-streams:4.4.0+org.slf4j:slf4j-simple:1.7.36"
# `measure.py` fills these in.
_PLACES = ("{bootstrap}", "{prefix}", "{dir}")


def streams_command(peers: Path) -> list[str]:
    java = fetch_programs(load_download_settings()).bin / "java"
    jars = os.pathsep.join(map(str, jgo.build(_STREAMS).all_jars))
    return [str(java), "-cp", jars, str(peers / "StreamsPeer.java"), *_PLACES, "rocksdb"]


def quix_command(peers: Path) -> list[str]:
    """Quix pins its own confluent-kafka, so it gets an environment to itself."""
    home = platformdirs.user_cache_path("simwarden") / "bench" / _QUIX.replace("==", "-")
    python = home / "bin" / "python"
    if not (home / "installed").exists():
        venv.create(home, clear=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", _QUIX], check=True)
        (home / "installed").touch()
    return [str(python), str(peers / "quix_peer.py"), *_PLACES]


def time_worker(peers: Path, stack: Stack, folder: Path, options: list[str], worker: list[str]) -> Any:
    """`measure.py` loads the events, times the worker, and checks its commands."""
    command = [sys.executable, str(peers / "measure.py"), stack.kafka.bootstrap, *options, "--", *worker]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"The run failed, or its commands were wrong:\n{done.stdout}{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def asynq_polls_per_s(peers: Path, stack: Stack, folder: Path, sandbox: SandboxClient, cards: int, seconds: int) -> int:
    program = folder / "asynq-peer"
    subprocess.run(["go", "build", "-buildvcs=false", "-o", program, "."], cwd=peers / "asynq", check=True)
    redis = urlsplit(stack.redis.url)
    # The peer takes no password. This Redis is ours alone, on loopback, and goes when the benchmark ends.
    Redis.from_url(stack.redis.url).config_set("requirepass", "")
    arguments = [f"{redis.hostname}:{redis.port}", stack.postgres.dsn(), sandbox.url, sandbox.token, cards, seconds]
    output = subprocess.run([program, *map(str, arguments)], check=True, stdout=subprocess.PIPE).stdout
    return int(json.loads(output)["polls_per_s"])
