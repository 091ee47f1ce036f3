import threading

import pytest

from jsdm import progress


@pytest.mark.parametrize("show", [True, False])
def test_work_that_cannot_count_its_steps_shows_the_time_unless_told_not_to(show, capsys, monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 0)
    before = set(threading.enumerate())

    @progress.ticking("Reading", show=show)
    def fail():
        raise ValueError("bad file")

    with pytest.raises(ValueError, match="bad file"):
        fail()
    assert ("Reading [00:00]" in capsys.readouterr().err) == show
    assert not [thread for thread in set(threading.enumerate()) - before if "tick" in thread.name]
