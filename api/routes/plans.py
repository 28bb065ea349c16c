"""Which config each card follows, by the scheduler's own matching."""

from collections import Counter

from pydantic import TypeAdapter

from agents.rules.schedule import TASK_TYPES, Plan, Profile, Schedule
from api.operations import Call, Operation
from api.routes.fleet import show
from schemas.api_insight import ConfigMatch, ConfigMatches, PlannedPoll, PollPlan
from schemas.fields import Name, TaskType
from schemas.settings import Policy
from stores import controls, stats
from stores.fleet import Document


async def matches(call: Call) -> ConfigMatches:
    fleet: Counter[Profile] = await stats.count_profiles(call.services.database)
    untaken, counts = dict(fleet), []
    for config in await controls.configs(call.services.database):
        schedule = Schedule([config], call.services.settings, 0)
        matching = [profile for profile in fleet if schedule.plan(profile).matched]
        taken = sum(untaken.pop(profile, 0) for profile in matching) if config.enabled else 0
        counts.append(ConfigMatch(id=config.id, matches=sum(fleet[profile] for profile in matching), cards=taken))
    return {"configs": counts, "unmatched_cards": sum(untaken.values())}


async def polls(call: Call, card_id: str) -> PollPlan:
    card, policy = await show("card", call, card_id), call.services.settings
    profile = card["carrier"], card["channel"], card["category"], card["real_name_status"] == 1, card["network_status"]
    configs = [config for config in await controls.configs(call.services.database) if config.enabled]
    config = next((each for each in configs if Schedule([each], policy, 0).plan(profile).matched), None)
    plan = Schedule(configs, policy, 0).plan(profile)
    return PollPlan(
        config_id=config.id if config else None,
        config_name=config.name if config else None,
        polls=[_planned(card, task_type, plan, policy) for task_type in TASK_TYPES],
    )


def _planned(card: Document, task_type: TaskType, plan: Plan, policy: Policy) -> PlannedPoll:
    poll = PlannedPoll(task_type=task_type, interval_s=plan.intervals.get(task_type), sooner=None)
    if poll["interval_s"] is None or (task_type == "protect" and not card["protect"]):
        poll["interval_s"] = None
    elif card["terminated"]:
        poll["interval_s"] = policy.terminated_interval_s if task_type == "card_status" else None
    elif task_type == "carddata" and plan.look_ahead and card["network_status"] == 1:
        poll["sooner"] = "look_ahead"
    elif (
        card["reversal_count"] if task_type == "realname" else task_type == "card_status" and card["unresolved_command"]
    ):
        poll["sooner"] = "recheck"
    return poll


OPERATIONS = [
    Operation("GET", "/api/admin/polling-configs/matches", matches, "Count each config's cards", ConfigMatches),
    Operation(
        "GET",
        "/api/cards/{card_id}/polls",
        polls,
        "Show a card's config, and how often it is polled",
        PollPlan,
        parameters={"card_id": TypeAdapter(Name)},
    ),
]
