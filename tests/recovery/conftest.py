import pytest

from streams.placing import Placer
from tests.recovery.installation import installation


@pytest.fixture
def site(env, tmp_path_factory):
    """An installation that has no topics and no tables yet."""
    with installation(env, tmp_path_factory) as empty:
        yield empty


@pytest.fixture
def break_off(monkeypatch):
    """After `break_off(2)`, the third commit of rows raises `InterruptedError`, and later ones work."""

    def after(commits):
        commit, left = Placer.commit, iter(range(commits, -(10**6), -1))

        async def counted(placer):
            if not next(left):
                raise InterruptedError
            await commit(placer)

        monkeypatch.setattr(Placer, "commit", counted)

    return after
