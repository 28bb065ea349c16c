"""A fleet with its scheduler running, whose polls the test answers, or leaves unanswered."""

import itertools
from functools import partial

import msgspec

from agents.cards.fleet import Fleet
from agents.cards.outbox import encode_reports
from schemas.controls import Controls, Intervals, PollConfig
from schemas.polls import ItemReport, Report, TaskReport
from schemas.settings import Settings
from tests.support.fleet import CARD, SECOND, START, Driver

NOTHING = dict.fromkeys(Intervals.model_fields)
HEALTHY = {"realname": {"verified": True}, "carddata": {"used_mb": 0}, "card_status": {"status": "active"}}


def config(name="only", *, match=None, look_ahead=True, **intervals):
    """Polls only the task types given."""
    return PollConfig(name=name, intervals=Intervals(**NOTHING | intervals), look_ahead=look_ahead, **(match or {}))


class PolledFleet(Driver):
    def __init__(self, *configs, ack=True, concurrency=None, **settings):
        super().__init__(START)
        self.settings = Settings(_env_file=None, gateway_url="http://unused", partitions=1, **settings)
        self.controls = Controls(**({"configs": configs} if configs else {}))
        self.controls = self.controls.model_copy(
            update={"concurrency": self.controls.concurrency | (concurrency or {})}
        )
        self.records, self.reports, self._unanswered = [], [], []
        self._rows, self._ack = ({}, {}), ack
        self.restore()

    def restore(self):
        self._fleet = Fleet(*self._rows, self.settings, assume_success=self._ack)
        self._fleet.start_polling(self.settings, self.controls, self.now.timestamp())
        list(self._fleet.index())

    def control(self, **changes):
        self.controls = self.controls.model_copy(update=changes)
        self._fleet.configure(self.settings, self.controls, self.now.timestamp())
        self._work()

    def fleets(self):
        return [self._fleet]

    def deliver(self, event):
        self.apply(self._fleet, event)
        self._work()

    def _work(self):
        self.settle(self._fleet, partial(self.apply, self._fleet))
        outbox = self._fleet.outbox
        self.records += outbox.polls
        self._unanswered += [(p.task_type, card_id) for p in outbox.polls if not p.promote for card_id, _ in p.cards]
        self.reports += [msgspec.json.decode(record, type=Report) for _, record in encode_reports(outbox.reports)]
        outbox.clear()

    def wait(self, duration):
        self.now += duration
        self._work()

    def asked(self):
        """The polls since the last look, as (task type, card)."""
        polls, self._unanswered = self._unanswered, []
        return polls

    def run(self, duration, step=SECOND, **answers):
        """Answer every poll as time passes. Returns each as (seconds since the call, task type, card)."""
        began, made = self.now, []
        while self.now < began + duration:
            self.wait(step)
            while polls := self.asked():
                for task_type, card_id in polls:
                    made.append(((self.now - began).total_seconds(), task_type, card_id))
                    self.answer(task_type, card_id, answers.get(task_type))
        return made

    def answer(self, task_type, card_id=CARD, facts=None):
        if facts == "fail":
            self.send("poll_failed", card_id=card_id, task_type=task_type, error="HTTP 500")
        elif task_type in HEALTHY:
            self.send(task_type, card_id=card_id, **(facts() if callable(facts) else facts or HEALTHY[task_type]))
        else:
            self.internal("check", card_id, task_type=task_type)

    def item_statuses(self, item="i"):
        return [report.status for report in self.reports if isinstance(report, ItemReport) and report.item == item]

    def task_outcome(self, task_id=1):
        reports = [report for report in self.reports if isinstance(report, TaskReport) and report.task_id == task_id]
        return [card for each in reports for card in each.succeeded], {
            k: v for r in reports for k, v in r.failed.items()
        }


def gaps(made):
    times = [time for time, *_ in made]
    return [later - earlier for earlier, later in itertools.pairwise(times)]
