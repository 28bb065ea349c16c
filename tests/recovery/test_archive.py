import pytest

from agents.recovery.archive import drafting
from schemas.settings import SetupError


def test_a_backup_does_not_replace_a_file_that_appeared_while_it_ran(tmp_path):
    path = tmp_path / "backup.zip"
    with pytest.raises(SetupError, match="exists already"), drafting(path):
        path.write_text("another's")
    assert path.read_text() == "another's"
    assert list(tmp_path.iterdir()) == [path]
