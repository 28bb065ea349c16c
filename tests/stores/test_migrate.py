import asyncio
import shutil

import pytest
from pydantic import SecretStr

from cli.subcommands import SIMWARDEN
from schemas.settings import SetupError
from stores.migrate import MIGRATIONS, apply_migrations
from stores.postgres import single_connection
from stores.redis import open_redis

RELEASED = sorted(path.stem for path in MIGRATIONS.iterdir())


def with_one_more(tmp_path, statements):
    folder = shutil.copytree(MIGRATIONS, tmp_path / "migrations")
    header = f"-- A later release\n-- depends: {RELEASED[-1]}\n"
    (folder / "9999_later.sql").write_text(f"{header}-- migrate: apply\n{statements}\n-- migrate: rollback\n")
    return folder


async def test_concurrent_starts_apply_each_migration_once_for_each_prefix(settings):
    other = settings.model_copy(update={"topic_prefix": "Acme.sim-" + "x" * 100})
    applied = await asyncio.gather(*(apply_migrations(each) for each in [settings, other] * 3))

    assert sorted(applied) == [[]] * 4 + [RELEASED] * 2


async def test_upgrades_and_then_refuses_the_older_code(settings, tmp_path):
    await apply_migrations(settings)

    assert await apply_migrations(settings, with_one_more(tmp_path, "CREATE TABLE later ();")) == ["9999_later"]
    with pytest.raises(SetupError, match=r"newer than this simwarden.*9999_later"):
        await apply_migrations(settings)


async def test_a_failed_migration_leaves_nothing(settings, tmp_path):
    with pytest.raises(SetupError, match="9999_later: division by zero"):
        await apply_migrations(settings, with_one_more(tmp_path, "CREATE TABLE later ();\nSELECT 1 / 0;"))

    async with single_connection(settings) as connection:
        assert await connection.fetchval("SELECT to_regclass('later')") is None


async def test_a_bad_address_is_one_line_with_no_secret(settings, stack):
    async def use_redis(settings):
        async with open_redis(settings):
            pass

    for name, use, server in (
        ("postgres_dsn", apply_migrations, stack.postgres),
        ("redis_url", use_redis, stack.redis),
    ):
        login, _, place = settings.need(name).rpartition("@")
        user = login.rpartition(":")[0]

        async def refusal(address, name=name, use=use):
            with pytest.raises(SetupError, match=name.upper()) as caught:
                await use(settings.model_copy(update={name: SecretStr(address)}))
            return str(caught.value)

        messages = [await refusal(bad) for bad in (f"{user}:hunter2@{place}", "hunter2", f"{user}:hunter2/x@{place}")]
        if server is stack.postgres:  # a Redis that is down is no reason to refuse
            server.stop()
            messages.append(await refusal(f"{user}:hunter2@{place}"))
            server.start()
        assert [message for message in messages if "hunter2" in message or "\n" in message] == []


def test_the_command_says_what_it_did_and_can_be_repeated(env, start_process):
    def migrate():
        process = start_process([*SIMWARDEN, "migrate"], env)
        assert process.wait() == 0
        return process.log()

    first, second = migrate(), migrate()

    assert "4 partitions" in first
    assert f"Applied the migration {RELEASED[0]}" in first
    assert "Applied" not in second
    assert "up to date" in second
