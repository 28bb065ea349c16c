"""`simwarden` with fencing broken: its transactional ids belong to the process, not to the partition.

After SIGUSR1 it stops dead, once, with changes that it has made and not yet committed.
"""

import asyncio
import os
import signal

from cli.main import main
from streams import transactions
from streams.partition import Partition
from streams.worker import Worker

new_producer, process, commit = transactions.AIOKafkaProducer, Worker.process, Partition.commit
freezing = []


def unfenced_producer(transactional_id, **options):
    return new_producer(transactional_id=f"{transactional_id}-{os.getpid()}", **options)


def process_and_freeze(worker, batch):
    process(worker, batch)
    partitions = worker._partitions.values()
    waiting = [record for each in partitions for records in each._outputs.waiting.values() for record in records]
    has_counted = any(
        key and key.startswith(b"counted") and b'"kind":"real_name"' in value for key, value, *_ in waiting
    )
    if has_counted:
        Worker.process = process
        freezing.append(asyncio.create_task(freeze(list(partitions))))


async def freeze(partitions):
    # A transaction that was left open would time out, and that would fence this worker after all.
    for each in partitions:
        async with each._committing:
            pass
    os.kill(os.getpid(), signal.SIGSTOP)


async def commit_unless_freezing(partition):
    """On a busy machine, some commit would always be under way."""
    if freezing:
        await asyncio.wait(freezing)
    await commit(partition)


transactions.AIOKafkaProducer = unfenced_producer
Partition.commit = commit_unless_freezing
signal.signal(signal.SIGUSR1, lambda *_: setattr(Worker, "process", process_and_freeze))
main()
