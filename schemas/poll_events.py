"""The internal events of polling, from the API and the gateway consumer to a card."""

from typing import Literal

from schemas.events import AboutCard
from schemas.fields import TaskType

# Begins the id of each poll that the gateway consumer makes. It dates them, and never one twice.
OWN_POLL_PREFIX = "sw-poll:"


class ItemAdded(AboutCard):
    type: Literal["internal.item"]
    task_type: TaskType
    item: str


class ItemClosed(AboutCard):
    type: Literal["internal.item_closed"]
    item: str


class ManualPoll(AboutCard):
    """One card's part in a manual task."""

    type: Literal["internal.manual_poll"]
    task_type: TaskType
    task_id: int


class Check(AboutCard):
    """A task that makes no call has been given its slot."""

    type: Literal["internal.check"]
    task_type: Literal["package", "protect"]


class Unpolled(AboutCard):
    """The gateway consumer gives a poll back unmade. That is no failure: the agent asks again."""

    type: Literal["internal.unpolled"]
    task_type: TaskType


PollEvent = ItemAdded | ItemClosed | ManualPoll | Check | Unpolled
