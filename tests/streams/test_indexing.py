"""Indexing many large partitions at once would starve the commits of those that already serve."""

import asyncio
from collections import defaultdict
from itertools import groupby
from unittest.mock import Mock

from streams.bell import Bell
from streams.offsets import open_offsets
from streams.partition import Partition
from streams.processor import Agent


async def test_partitions_are_indexed_one_at_a_time(kafka, settings):
    slices = []

    def new_processor(_tables, outputs):
        def index():
            for _ in range(200):
                slices.append(outputs.source.partition)
                yield 1

        return Mock(index=index)

    agent, turn = Agent("cards", 1, new_processor), asyncio.Lock()
    async with open_offsets(settings) as offsets:
        partitions = [Partition(settings, agent, defaultdict(Mock), offsets, Bell(), turn, n) for n in range(2)]
        async with asyncio.TaskGroup() as group:
            running = [group.create_task(partition.run()) for partition in partitions]
            for partition in partitions:
                await partition.opened.wait()
            for task in running:
                task.cancel()

    assert sorted((number, len(list(run))) for number, run in groupby(slices)) == [(0, 200), (1, 200)]
