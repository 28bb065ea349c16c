"""What a request has committed reaches the workers, whatever dies meanwhile."""

from contextlib import closing

from stores.postgres import schema_name, single_connection
from stores.task_feed import MAX_UNFINISHED_CARDS
from tests.api.agent import PlayedAgent
from tests.projector.changes import ChangeWriter, card_change
from tests.support.api import CONCURRENCY, CONFIGS, api_of
from tests.support.stack import run_async
from tests.support.waiting import wait_for


async def add_cards(settings, count):
    """Straight into the listing, which is all that a condition reads."""
    async with single_connection(settings) as connection:
        await connection.execute(
            """INSERT INTO cards
            SELECT n, '', NULL, NULL, NULL, 'cmcc', 'cmcc', 'normal', 'required', '', 'ok', 1, 1, false, false
            FROM generate_series(1, $1) AS n""",
            count,
        )


def test_a_large_task_is_fed_as_it_finishes_and_survives_a_kill(spawn, env, settings):
    total = MAX_UNFINISHED_CARDS + 1200
    spawn("projector")
    process = spawn("api", api_port=0)
    api = api_of(process, env)
    run_async(add_cards(settings, total))
    with closing(PlayedAgent(settings)) as agent:
        task = api.trigger("by-condition", all=True)
        wait_for(lambda: any(agent.ends(agent.topics.events)))
        process.kill()
        api = api_of(spawn("api", api_port=0), env)

        wait_for(lambda: len(agent.asked(task)) >= MAX_UNFINISHED_CARDS)
        # Each turn feeds every task that has room, so this one's card shows that the first has none.
        later = api.trigger("single", card_id="1")
        wait_for(lambda: agent.asked(later))
        assert len(agent.asked(task)) == MAX_UNFINISHED_CARDS

        agent.report_task(task, agent.asked(task))
        wait_for(lambda: len(agent.asked(task)) == total)
        agent.report_task(task, agent.asked(task))
        wait_for(lambda: api.task(task["id"])["status"] == "completed")
        assert api.task(task["id"])["succeeded"] == total
        assert len({event["event_id"] for event in agent.events(task_id=task["id"])}) == total


def test_changes_made_while_redis_and_kafka_are_away_are_kept(spawn, env, settings, stack):
    process = spawn("api", "projector", api_port=0)
    api = api_of(process, env)
    ChangeWriter(settings).write(card_change("4"))
    wait_for(lambda: api.card("4"))

    stack.redis.stop()
    replies = [
        api.put(f"{CONCURRENCY}/realname", {"max_concurrency": 7}),
        api.get(CONCURRENCY),
        api.post(f"{CONCURRENCY}/reset", {"task_type": "realname"}),
    ]
    stack.redis.start()
    assert [(reply.code, "polling is paused" in reply.msg) for reply in replies] == [(2003, True)] * 3
    assert api.get(f"{CONCURRENCY}/realname").expect(200)["max_concurrency"] == 7

    stack.kafka.kill()
    for config in api.get(CONFIGS).data["items"]:
        api.delete(f"{CONFIGS}/{config['id']}").expect(200)
    api.prioritise("4")
    kept, cancelled = api.trigger("single", card_id="4"), api.trigger("single", card_id="5")
    assert api.cancel(cancelled["id"])["status"] == "cancelled"
    process.kill()
    stack.kafka.start()

    api = api_of(spawn("api", api_port=0), env)
    with closing(PlayedAgent(settings)) as agent:
        wait_for(lambda: agent.controls().cancelled_tasks == {cancelled["id"]})
        assert (agent.controls().configs, agent.controls().concurrency["realname"]) == ([], 7)
        assert agent.added("4")["task_type"] == "realname"
        wait_for(lambda: agent.asked(kept) == {"4"})
        assert agent.asked(cancelled) == set()


async def lose_the_database(settings):
    async with single_connection(settings) as connection:
        await connection.execute(f'DROP SCHEMA "{schema_name(settings)}" CASCADE')


def test_a_lost_database_puts_the_fleet_in_shadow_and_a_new_installation_does_not(spawn, settings):
    process = spawn("api", api_port=0).wait_ready()
    with closing(PlayedAgent(settings)) as agent:
        assert not wait_for(agent.controls).safety.shadow
        process.kill()
        run_async(lose_the_database(settings))
        spawn("api", api_port=0)
        wait_for(lambda: agent.controls().safety.shadow)
