"""What a command that rewrites an installation needs first: its roles stopped, and their reports forgotten."""

import asyncio
from collections.abc import Collection
from typing import get_args

from schemas.figures import WorkerRole
from schemas.settings import Settings, SetupError
from stores.budgets import GuardReports
from stores.presence import is_api_running
from stores.redis import optional_redis
from streams.upkeep import running_workers


async def check_stopped(settings: Settings, workers: Collection[WorkerRole] = get_args(WorkerRole)) -> None:
    """Refuses while one of `workers` runs, or the API, which writes to both Kafka and PostgreSQL."""
    running, api_runs = await asyncio.gather(running_workers(settings, workers), is_api_running(settings))
    if api_runs:
        running.append("api")
    if running:
        raise SetupError(f"Stop these roles first: {', '.join(running)}.")


async def forget_guard_reports(settings: Settings) -> None:
    """An old report would stand in for a partition that has since been given held stops."""
    async with optional_redis(settings) as redis:
        if redis:
            await GuardReports(redis, settings.topic_prefix).forget()
