"""Adds up what the workers have reported. Stats, metrics and alerts all read these sums."""

import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime

from schemas.api_stats import AgentTotals, Coverage, Worker
from schemas.fields import TaskType
from schemas.figures import (
    FleetFigures,
    Heartbeat,
    PartitionReport,
    QueueFigures,
    WorkerRole,
)
from stores.figures import Figures


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


@dataclass(frozen=True)
class Survey:
    """The latest word from each partition and worker."""

    at: float
    partitions: int
    reports: dict[int, PartitionReport]
    heartbeats: list[Heartbeat]

    @property
    def fleets(self) -> list[FleetFigures]:
        return [report.fleet for report in self.reports.values() if report.fleet]

    @property
    def polling_is_off(self) -> bool:
        return bool(self.fleets) and not any(fleet.polling for fleet in self.fleets)

    @property
    def hears_every_gateway(self) -> bool:
        alive = [beat.expires_at >= self.at for beat in self.heartbeats if beat.role == "gateway"]
        return bool(alive) and all(alive)

    def coverage(self, *, serving_only: bool = True) -> Coverage:
        times = {number: report.at for number, report in self.reports.items() if report.fleet or not serving_only}
        missing = [number for number in range(self.partitions) if number not in times]
        taken_at = moment(min(times.values())) if times else None
        return Coverage(taken_at=taken_at, complete=not missing, missing_partitions=missing)

    def totals(self) -> AgentTotals | None:
        if not (fleets := self.fleets):
            return None
        return AgentTotals(
            **self.coverage(),
            unmatched_cards=sum(fleet.unmatched_cards for fleet in fleets),
            commands_waiting=sum(fleet.commands_waiting for fleet in fleets),
            commands_in_flight=sum(fleet.commands_in_flight for fleet in fleets),
            held_stops=dict(sum((Counter(fleet.held_stops) for fleet in fleets), Counter())),
        )

    def queues(self) -> list[QueueFigures]:
        """By channel, then task type."""
        totals: dict[tuple[str, TaskType], QueueFigures] = {}
        for queue in (queue for fleet in self.fleets for queue in fleet.queues):
            totals.setdefault((queue.channel, queue.task_type), QueueFigures(queue.task_type, queue.channel)).add(queue)
        return [totals[key] for key in sorted(totals)]

    def workers(self, seen_roles: Collection[WorkerRole]) -> list[Worker]:
        """A role that has never run is not missing, nor is the gateway role once no gateway is set."""
        workers = [
            Worker(
                role=beat.role,
                worker=beat.worker,
                status="alive" if beat.expires_at >= self.at else "missing",
                started_at=moment(beat.started_at),
                seen_at=moment(beat.at),
            )
            for beat in self.heartbeats
        ]
        for role in set(seen_roles) - {beat.role for beat in self.heartbeats}:
            workers.append(Worker(role=role, worker=None, status="missing", started_at=None, seen_at=None))
        if self.polling_is_off:
            workers = [each for each in workers if (each["role"], each["status"]) != ("gateway", "missing")]
        return sorted(workers, key=lambda worker: (worker["role"], worker["worker"]))


async def take_survey(figures: Figures, partitions: int) -> Survey:
    return Survey(time.time(), partitions, await figures.reports(partitions), await figures.heartbeats())
