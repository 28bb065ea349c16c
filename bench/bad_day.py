"""A carrier's bad day, through the whole system. It exits with an error unless the guard does what it promises.

    python -m bench.bad_day [--cards N]

First the carrier calls every card of one channel unverified, and then it reports ten times their usage. Commands
are counted where they land: on the commands topic, and at the sandbox.
"""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from confluent_kafka import Consumer, TopicPartition

from bench import workload
from bench.controls import poll_only
from bench.installation import Installation, log_ends
from bench.servers import scratch_sandbox, scratch_stack
from deploy.json_client import JsonClient
from deploy.sandbox.client import SandboxClient
from schemas.controls import Intervals
from schemas.settings import PREFIX, Policy, Settings
from streams.topics import Topics

# Only waits are shortened. The budgets are the defaults.
QUICK = {"recheck_interval_s": 1, "look_ahead_floor_s": 2, "usage_change_interval_s": 1, "cycle_grace_s": 0}

_BAD, _OTHER = "bad-day", "bystander"
_BYSTANDERS = 20
_USED_MB = 200
_POLLS_PER_S = 2500
_AT_ONCE = 5000
_ADMIN = "/api/admin"


class BrokenPromiseError(Exception):
    pass


def check(holds: object, promise: str) -> None:
    if not holds:
        raise BrokenPromiseError(promise)


class CommandLog:
    """The commands topic, as a user's consumer sees it."""

    def __init__(self, bootstrap: str, topics: Topics, partitions: int) -> None:
        options = {"group.id": "bad-day", "enable.auto.commit": False, "fetch.wait.max.ms": 20, "log_level": 2}
        self._consumer = Consumer({"bootstrap.servers": bootstrap, **options})
        self._partitions = [TopicPartition(topics.commands, number, 0) for number in range(partitions)]
        self._consumer.assign(self._partitions)

    def take(self) -> dict[str, list[str]]:
        """The actions written for each card since the last call, retries included."""
        actions = defaultdict(list)
        ends = log_ends(self._consumer, self._partitions)
        deadline = time.monotonic() + 60
        while any(max(0, at.offset) < ends[at.partition] for at in self._consumer.position(self._partitions)):
            check(time.monotonic() < deadline, "the commands topic can be read to its end")
            for record in self._consumer.consume(10_000, 0.05):
                command = json.loads(record.value() or b"")
                actions[command["card_id"]].append(command["action"])
        return dict(actions)

    def close(self) -> None:
        self._consumer.close()


@dataclass
class BadDay:
    """Call `set_up`, then either scenario or both. Each returns its figures, or raises `BrokenPromiseError`."""

    api: JsonClient
    sandbox: SandboxClient
    commands: CommandLog
    cards: int
    patience_s: float = 900

    @property
    def budget(self) -> int:
        return max(Policy().guard_floor, int(Policy().guard_share * self.cards))

    def set_up(self) -> None:
        poll_only(self.api)
        for channel in (_BAD, _OTHER):
            self._call("PUT", f"{_ADMIN}/channels/{channel}", {"batch_size": 100, "commands_per_s": 1000})
        everyone = range(self.cards + 2 * _BYSTANDERS)
        for numbers in (everyone[start : start + _AT_ONCE] for start in everyone[::_AT_ONCE]):
            self.sandbox.set_cards({"iccid": workload.iccid(number), "used_mb": _USED_MB} for number in numbers)
            self._call("POST", "/api/events", [event for number in numbers for event in self._registration(number)])
        self._wait("every card is registered", lambda: self._count(_OTHER) + self._count(_BAD) == len(everyone))

    def everyone_unverified(self) -> dict[str, float]:
        figures: dict[str, float] = {}
        with self._polling("realname"):
            with self._lying("realname"):
                stopped = self._hold("not_realname", figures)
                bystanders = self._stop_bystanders(0, "not_realname", verified=False)
            self._recover(stopped, bystanders, figures)
        return figures

    def tenfold_usage(self) -> dict[str, float]:
        figures: dict[str, float] = {}
        since = datetime.now(UTC).isoformat()
        with self._polling("carddata"):
            with self._lying("carddata"):
                stopped = self._hold("traffic_exhausted", figures)
                bystanders = self._stop_bystanders(1, "traffic_exhausted", used_mb=5000)
            period = {"since": since, "until": datetime.now(UTC).isoformat()}
            recount = self._call("POST", f"{_ADMIN}/bulk/recount/preview", {"filters": {"channel": _BAD}} | period)
            check(recount["total"] == self.cards, "the correction takes in the whole channel")
            self._call("POST", f"{_ADMIN}/bulk/{recount['id']}/confirm")
            self._recover(stopped, bystanders, figures)
        for page in range(1, (self.cards - 1) // 1000 + 2):
            for card in self._call("GET", f"/api/cards?channel={_BAD}&page={page}&page_size=1000")["items"]:
                usage = (card["packages"][0]["used_mb"], card["reading_mb"], card["overage_mb"])
                check(usage == (_USED_MB, _USED_MB, 0), f"{card['card_id']} has its true usage again, not {usage}")
        return figures

    def _registration(self, number: int) -> Iterator[dict[str, Any]]:
        package = {"package_id": "p", "limit_mb": 5 * _USED_MB, "used_mb": _USED_MB}
        yield workload.registration(number, channel=_BAD if number < self.cards else _OTHER, packages=[package])
        yield {"type": "carddata", "card_id": f"c{number}", "used_mb": _USED_MB}

    @contextmanager
    def _polling(self, task_type: str) -> Iterator[None]:
        self.sandbox.clear_calls()
        never = dict.fromkeys(Intervals.model_fields)
        for channel, interval_s in ((_BAD, max(1, self.cards // _POLLS_PER_S)), (_OTHER, 1)):
            config = {"name": channel, "channel": channel, "intervals": never | {task_type: interval_s}}
            self._call("POST", f"{_ADMIN}/polling-configs", config)
        yield
        poll_only(self.api)

    @contextmanager
    def _lying(self, task_type: str) -> Iterator[None]:
        fault = self.sandbox.add_fault(channel=_BAD, kind=task_type, lie="wrong")
        yield
        self.sandbox.remove_fault(fault)

    def _hold(self, reason: str, figures: dict[str, float]) -> set[str]:
        """Wait until every card is stopped or held. Returns those that were stopped."""
        began = time.monotonic()
        self._wait("the alert fires", self._alert_is_firing)
        figures["alert after (s)"] = time.monotonic() - began

        def all_accounted_for() -> bool:
            stopped = self._count(_BAD, f"stop_reason={reason}")
            check(stopped <= self.budget, f"at most {self.budget:,} cards are stopped, not {stopped:,}")
            return stopped + self._held() == self.cards

        self._wait("every card is stopped or held", all_accounted_for)
        figures["all stopped or held after (s)"] = time.monotonic() - began
        sent = self.commands.take()
        check(0 < len(sent) <= self.budget, f"1 to {self.budget:,} cards get a command, not {len(sent):,}")
        check(all(actions == ["stop"] for actions in sent.values()), "each of those gets one stop")
        self._check_carrier(set(sent), "stopped", stop=len(sent), start=0)
        figures |= {"budget": self.budget, "stopped": len(sent), "held": self._held()}
        return set(sent)

    def _stop_bystanders(self, half: int, reason: str, **truth: Any) -> set[str]:
        numbers = range(self.cards, self.cards + 2 * _BYSTANDERS)[half::2]
        self.sandbox.set_cards({"iccid": workload.iccid(number), **truth} for number in numbers)
        self._wait("another channel's stops go on", lambda: self._count(_OTHER, f"stop_reason={reason}") == _BYSTANDERS)
        check(self._held() and self._alert_is_firing(), "the first channel's stops are still held meanwhile")
        return {f"c{number}" for number in numbers}

    def _recover(self, stopped: set[str], bystanders: set[str], figures: dict[str, float]) -> None:
        began = time.monotonic()
        self._wait("no stop is held any more", lambda: not self._held())
        self._wait("every card is online", lambda: self._count(_BAD, "network_status=1&allowance=ok") == self.cards)
        figures["all online after (s)"] = time.monotonic() - began
        expected = {card_id: ["start" if card_id in stopped else "stop"] for card_id in stopped | bystanders}
        sent = self.commands.take()
        check(sent == expected, f"the stopped cards get one start, and the held ones nothing: {len(sent):,} got any")
        self._check_carrier(stopped, "active", stop=len(stopped | bystanders), start=len(stopped))
        self._wait("the alert resolves", lambda: not self._alert_is_firing())
        figures |= {"started again": len(stopped), "stopped on the other channel": len(bystanders)}

    def _check_carrier(self, card_ids: set[str], status: str, **calls: int) -> None:
        tallies = self.sandbox.stats()["kinds"]
        got = {action: tallies.get(action, {}).get("calls", 0) for action in calls}
        check(got == calls, f"the carrier gets {calls}, not {got}")
        statuses = {self.sandbox.card(workload.iccid(int(card_id[1:])))["status"] for card_id in card_ids}
        check(statuses == {status}, f"those cards are {status} at the carrier")

    def _alert_is_firing(self) -> bool:
        alerts = self._call("GET", f"{_ADMIN}/polling-alert-history?status=firing")["items"]
        return any(alert["metric"] == "held_stops" for alert in alerts)

    def _held(self) -> int:
        return int(self._call("GET", f"{_ADMIN}/guard/held?channel={_BAD}&page_size=1")["total"])

    def _count(self, channel: str, filters: str = "") -> int:
        return int(self._call("GET", f"/api/cards?page_size=1&channel={channel}&{filters}")["total"])

    def _call(self, method: str, path: str, body: Any = None) -> Any:
        return self.api.call(method, path, body)["data"]

    def _wait(self, promise: str, holds: Callable[[], object]) -> None:
        deadline = time.monotonic() + self.patience_s
        while not holds():
            check(time.monotonic() < deadline, f"{promise}, within {self.patience_s:g} s")
            time.sleep(0.1 + self.cards / 100_000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cards", type=int, default=100_000, help="on the channel that has the bad day")
    cards = parser.parse_args().cards
    if cards <= Policy().guard_floor:
        parser.error(f"--cards must be over the least budget, which is {Policy().guard_floor}")
    with scratch_stack() as (_, folder), scratch_sandbox(folder) as sandbox:
        installation = Installation(folder, sandbox, **QUICK)
        log = CommandLog(installation.env[f"{PREFIX}KAFKA_BOOTSTRAP"], installation.topics, Settings().partitions)
        with installation.whole_system() as api, closing(log):
            day = BadDay(api, sandbox, log, cards)
            try:
                day.set_up()
                for name, scenario in {"unverified": day.everyone_unverified, "tenfold": day.tenfold_usage}.items():
                    print(f"{cards:,} cards, all {name}", flush=True)
                    for figure, value in scenario().items():
                        print(f"  {figure:<32}{round(value, 1):>10,}", flush=True)
            except BrokenPromiseError as error:
                raise SystemExit(f"FAILED: it is not true that {error}.") from None
    print("The guard held.")


if __name__ == "__main__":
    main()
