"""The commands on a folder of `simwarden up`, whether that is running or not."""

from dotenv import dotenv_values

from cli.subcommands import SIMWARDEN
from tests.support.api import Api
from tests.support.kafka import card
from tests.support.processes import simwarden
from tests.support.stack import variables
from tests.support.waiting import wait_for


def test_a_backup_becomes_a_new_folder_that_up_can_run_and_back_up(site, tmp_path, start_process, download_settings):
    def succeed(*arguments):
        done = simwarden(alone, *arguments, "--data-dir", folder)
        assert done.returncode == 0, done.stderr
        return done.stdout

    alone, folder = variables(cache_dir=download_settings.cache_dir), tmp_path / "data"
    site.kafka.publish(card("7"))
    site.run("migrate")
    site.run("backup", tmp_path / "first.zip")
    assert "is not a folder of simwarden up" in simwarden(alone, "rebuild", "--data-dir", folder).stderr
    assert not folder.exists()

    assert "SIMWARDEN_PARTITIONS=4" in succeed("restore", tmp_path / "first.zip")
    up = start_process([*SIMWARDEN, "up", "--data-dir", folder, "--port", "0"], alone | variables(partitions=4))
    wait_for(lambda: "simwarden is ready" in up.log() or up.poll() is not None, 120)
    env = dotenv_values(folder / "env", interpolate=False)
    api = Api(env["SIMWARDEN_API_URL"], env["SIMWARDEN_ADMIN_TOKEN"])
    assert wait_for(lambda: api.card("7"))["network_status"] == 1
    assert "Backed up simwarden" in succeed("backup", tmp_path / "second.zip")
    assert up.terminate() == 0
