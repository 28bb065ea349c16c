"""What is stored for each card and device.

These are stored as arrays, so a field's position is part of the format: add new ones at the end of a class
that has no subclass, with a default. Times are seconds since 1970, and amounts are bytes.
"""

from math import inf

from msgspec import Struct

from schemas.fields import Action, Allowance, Category, Flag, Reset, StopReason, TaskType
from schemas.internal import DeviceOrder, Presence
from schemas.polls import ItemSource
from schemas.safety import BudgetKind

FORMAT = 1
NEVER = inf
MB = 1024 * 1024
# For a value that is often 0, or whole. Decoded as a float, it would be stored again in nine bytes.
Number = int | float


class Stored(Struct, array_like=True, gc=False):
    pass


class Package(Stored):
    package_id: str
    set_at: float
    starts_at: float
    limit: int | None = None
    used: int = 0
    came_with_usage: bool = False
    expires_at: float = NEVER
    reset: Reset = "none"
    refilled_at: Number = 0
    refills_at: Number = NEVER
    reset_day: int | None = None
    priority: int = 0
    expiry_known_since: Number = 0


class Command(Stored):
    """A command that is wanted. It has no sequence until it is first sent."""

    action: Action
    reason: StopReason
    cause: str
    ready_at: float
    sequence: int = 0
    attempt: int = 0
    sent_at: float = 0
    times_out_at: float = NEVER
    checked_with_device: bool = False
    error: str | None = None
    # What the guard counts it against, until it is let through.
    budget: BudgetKind | None = None
    # While it is held: the number of its budget's last release before that.
    held_after_release: int | None = None
    shadowed: bool = False

    @property
    def is_parked(self) -> bool:
        return self.shadowed or self.held_after_release is not None

    @property
    def in_flight(self) -> bool:
        return self.times_out_at != NEVER

    @property
    def is_manual(self) -> bool:
        return self.reason == "manual"


class ManualRequest(Stored):
    action: Action
    actor: str | None
    cause: str
    # Stops a card again that came online by itself. Nobody is there to be refused, so it waits instead.
    restoring: bool = False


class Request(Stored):
    """A poll that somebody asked for: a priority `item`, or the card's part in the manual task `task_id`."""

    task_type: TaskType
    # An answer dated before this does not serve it.
    since: float
    expires_at: float
    item: str | None
    task_id: int | None
    source: ItemSource = "manual"
    attempts: int = 0
    not_before: float = 0
    lease_until: float = NEVER
    error: str | None = None

    @property
    def is_running(self) -> bool:
        return self.lease_until != NEVER


class Link(Stored):
    """What a card knows of its device. `presence` is None until the device first replies."""

    device_id: str
    bound_at: float
    shared_since: float = NEVER
    question: int = 0
    asks_again_at: float = NEVER
    presence: Presence | None = None
    version: int = 0
    realname_policy: str = "required"
    allowance: Allowance = "unknown"
    order: DeviceOrder | None = None
    # Roughly, and only for looking ahead. None is unlimited.
    pool_left: int | None = 0
    pool_given: bool = False
    expiry_planned: bool = False


class Holder(Stored, tag=FORMAT):
    """What cards and devices have in common: they take events in order, and hold packages."""

    due: float = NEVER
    clock: float = 0
    version: int = 0
    registered: bool = False
    removed_at: Number = 0
    # By event type: the latest time, and hashes of the latest ids.
    seen: dict[int, tuple[float, bytes]] = {}
    # By time: a bit for each field that was last set then.
    edits: dict[float, int] = {}
    realname_policy: str = "required"
    cycle_day: int = 1
    packages: list[Package] = []
    packages_given: bool = False
    packages_removed_at: dict[str, float] | None = None
    own_allowance: Allowance = "unknown"
    overage: int = 0
    # The start of the latest cycle that had overage, and how much.
    cycle_overage: tuple[int, int] | None = None
    exempt_until: Number = 0
    warned: bool = False
    usage_written_at: float = 0
    usage_due: float = NEVER


class Card(Holder, tag=FORMAT):
    iccid: str = ""
    carrier: str = ""
    real_name_status: Flag | None = None
    # What the debounce has confirmed. The gate reads this, never the latest answer.
    verified: bool | None = None
    network_status: Flag | None = None
    # The highest reading of this billing cycle, and of the one before.
    reading: int | None = None
    cycle_starts: int = 0
    cycle_ends: int = 0
    previous_reading: int = 0
    channel_name: str | None = None
    msisdn: str | None = None
    imei: str | None = None
    labels: list[str] | dict[str, str] | None = None
    link: Link | None = None
    questions: int = 0
    standalone: bool = False
    category: Category = "normal"
    risk: bool = False
    reversal_count: int = 0
    reversals_expire_at: float = NEVER
    stop_reason: StopReason = ""
    stop_cause: str | None = None
    sequence: int = 0
    succeeded_at: float | None = None
    result_at: Number = 0
    command: Command | None = None
    # A command that may have worked: it timed out, and nothing has shown the truth since.
    unresolved: Command | None = None
    manual: ManualRequest | None = None
    carrier_status: str | None = None
    terminated_at: float | None = None
    registered_at: float = 0
    # While the baseline may be last cycle's total: the latest reading below it, or 0.
    below_baseline: int | None = None
    read_at: float = 0
    usage_rate: Number = 0
    # By task type: when its poll last failed, and how many times in a row.
    failures: dict[TaskType, tuple[float, int]] | None = None
    requests: tuple[Request, ...] = ()
    # For corrections: when the highest reading is from, what this cycle has charged, and how much of it to the pool.
    highest_at: float = 0
    cycle_charged: int = 0
    cycle_pooled: int = 0
    recount_after: float | None = None
    # The reason that a manual stop replaced on a card that was stopped already, for an undo to put back.
    replaced_reason: StopReason | None = None
    # Until then, an answer can show that a stop found in shadow was the other system's.
    unexplained_until: Number = 0
    # Padding that the row grows into. It means nothing.
    spare: bytes = b""

    @property
    def terminated(self) -> bool:
        return self.terminated_at is not None

    @property
    def channel(self) -> str:
        return self.channel_name or self.carrier


class Device(Holder, tag=FORMAT):
    order: DeviceOrder | None = None
    orders: int = 0
    ever_arrived: bool = False
    news_version: int = 0
    news_cause: str = ""
    # True until every member has been sent `news_version`.
    untold: bool = False
    expiry_planned: bool = False
