"""When a card is next polled. It follows from the card and the configs, so a config change writes no card."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from xxhash import xxh32_intdigest

from agents.rules.look_ahead import look_ahead_s
from agents.rules.ordering import SLOTS
from agents.rules.protect import open_order
from agents.rules.state import NEVER, Card
from schemas.controls import CardCondition, PollConfig
from schemas.fields import Category, TaskType
from schemas.polls import Lane
from schemas.settings import Policy

TASK_TYPES: tuple[TaskType, ...] = get_args(TaskType)
# Where each task type's last run is kept, in `Card.seen`. An answer counts as a poll, whoever published it.
POLL_SLOTS = {name: SLOTS[name] for name in ("realname", "carddata", "card_status")} | {
    "package": SLOTS["package_task"],
    "protect": SLOTS["protect_task"],
}

Reason = Lane | Literal["look_ahead"]
# When, why, and for which manual task.
Due = tuple[float, Reason, int | None]
# All that configs match on: carrier, channel, category, whether verified, and network status.
Profile = tuple[str, str, Category, bool, int | None]


class Plan(NamedTuple):
    intervals: dict[TaskType, int]
    look_ahead: bool
    matched: bool


def profile(card: Card) -> Profile:
    return (
        card.carrier,
        card.channel_name or card.carrier,
        card.category,
        card.real_name_status == 1,
        card.network_status,
    )


def backoff_s(failures: int, policy: Policy) -> float:
    return policy.poll_backoff_s * 2.0 ** min(failures - 1, 32)


def record_failure(card: Card, task_type: TaskType, at: float) -> None:
    failures = card.failures or {}
    failed_at, count = failures.get(task_type, (0, 0))
    if at > failed_at and at >= card.seen.get(POLL_SLOTS[task_type], (0, b""))[0]:
        card.failures = failures | {task_type: (at, count + 1)}


def clear_failures(card: Card, task_type: TaskType, at: float) -> None:
    if card.failures and at >= card.failures.get(task_type, (NEVER, 0))[0]:
        card.failures = {name: entry for name, entry in card.failures.items() if name != task_type} or None


class Schedule:
    """A card's first poll is spread over one interval from `since`, or from its registration if that is later."""

    def __init__(self, configs: Sequence[PollConfig], policy: Policy, since: float) -> None:
        self.configs = configs
        self._policy = policy
        self._since = since
        self._plans: dict[Profile, Plan] = {}

    def plan(self, of: Profile) -> Plan:
        plan = self._plans.get(of)
        if plan is None:
            plan = self._plans[of] = self._make_plan(of)
        return plan

    def _make_plan(self, of: Profile) -> Plan:
        carrier, channel, category, verified, network_status = of
        conditions: dict[CardCondition | None, bool] = {
            None: True,
            "real_name": verified,
            "not_real_name": not verified,
            "online": network_status == 1,
            "stopped": network_status == 0,
        }
        for config in self.configs:
            if (
                config.carrier in (None, carrier)
                and config.channel in (None, channel)
                and config.category in (None, category)
                and conditions[config.card_condition]
            ):
                intervals = {name: seconds for name in TASK_TYPES if (seconds := getattr(config.intervals, name))}
                if category == "industry":
                    intervals.pop("realname", None)
                return Plan(intervals, config.look_ahead, matched=True)
        return Plan({}, look_ahead=False, matched=False)

    def dues(self, card: Card, key: bytes, task_type: TaskType) -> list[Due]:
        """Every reason that the card has for a poll of this type. The first poll serves them all."""
        dues: list[Due] = []
        for request in card.requests:
            if request.task_type == task_type:
                if request.is_running:
                    return []  # its round makes the only call, and the interval runs from that
                dues.append((request.not_before, "priority" if request.item else "manual", request.task_id))
        if not card.registered:
            return dues
        plan = self.plan(profile(card))
        interval: float | None = plan.intervals.get(task_type)
        if interval is None or (task_type == "protect" and not open_order(card, card.clock)):
            return dues + self._doubts(card, task_type)
        if card.terminated_at is not None:
            return dues + self._after_termination(card, card.terminated_at, task_type)
        seen = card.seen.get(POLL_SLOTS[task_type])
        if seen is None and not (card.failures and task_type in card.failures):
            base = max(self._since, card.registered_at)
            phase = xxh32_intdigest(key, POLL_SLOTS[task_type]) / 2**32
            dues.append((base + (phase * interval - base) % interval, "ordinary", None))
        else:
            dues.append((self._again(card, task_type, interval), "ordinary", None))
        if task_type == "realname":
            if card.reversal_count:
                dues.append(
                    (self._again(card, task_type, min(interval, self._policy.recheck_interval_s)), "recheck", None)
                )
        elif task_type == "carddata":
            dues += self._doubts(card, task_type) if card.recount_after else ()
            if plan.look_ahead and (sooner_s := look_ahead_s(card, self._policy)) < interval:
                dues.append((self._again(card, task_type, sooner_s), "look_ahead", None))
        elif card.unresolved:
            dues += self._doubts(card, task_type)
        return dues

    def _again(self, card: Card, task_type: TaskType, interval_s: float) -> float:
        if card.failures and (failure := card.failures.get(task_type)):
            return failure[0] + min(interval_s, backoff_s(failure[1], self._policy))
        return card.seen.get(POLL_SLOTS[task_type], (0, b""))[0] + interval_s

    def _doubts(self, card: Card, task_type: TaskType) -> list[Due]:
        """Only a poll can settle a recount or an unresolved command, so it is made whatever the config."""
        if task_type == "carddata" and card.recount_after:
            return [
                (max(card.recount_after, self._again(card, task_type, self._policy.poll_backoff_s)), "recheck", None)
            ]
        if task_type != "card_status" or card.unresolved is None:
            return []
        interval_s = self._policy.recheck_interval_s
        return [(max(self._again(card, task_type, interval_s), card.unresolved.sent_at + interval_s), "recheck", None)]

    def _after_termination(self, card: Card, since: float, task_type: TaskType) -> list[Due]:
        if task_type != "card_status":
            return []
        due = self._again(card, task_type, self._policy.terminated_interval_s)
        # Each poll comes a little late, so allow half an interval for the last one.
        last_at = since + self._policy.terminated_watch_s + self._policy.terminated_interval_s / 2
        return [(due, "ordinary", None)] if due < last_at else []
