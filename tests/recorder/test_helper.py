"""A busy server's episodes are stored by a second process, which nothing depends on."""

import itertools
import math
import os
import signal
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from fractions import Fraction

import psutil
import pytest

from envwire import Reason
from envwire_service.recorder import episodes, helper, schema, writer
from envwire_service.recorder.database import Database
from tests.expect import eventually, fails_with, is_running
from tests.postgres import PASSWORD
from tests.recorder import eager
from tests.recorder.kinds import only_on, shared_kinds
from tests.recorder.samples import ODD, delivered, episode, ids


def helpers(pid=None):
    found = []
    for child in psutil.Process(pid).children():
        with suppress(psutil.NoSuchProcess):
            if f"{helper.__name__}_main" in child.cmdline():
                found.append(child)
    return found


@pytest.fixture
def unaided(monkeypatch):
    """The ids of the episodes that the server's own process was left to store."""
    names, real = [], episodes.store

    def store(write, entries, timeout):
        names.extend(entry.row["episode_id"] for entry in entries)
        return real(write, entries, timeout)

    monkeypatch.setattr(episodes, "store", store)
    return names


@pytest.fixture
def _eager(monkeypatch):
    eager.make_eager(monkeypatch.setattr)


helped = pytest.mark.usefixtures("_eager")


@shared_kinds
def test_a_server_gets_a_helper_once_it_is_busy_and_ends_it_on_closing(hosted, unaided):
    hosted.store(episode("quiet"))
    assert helpers() == []
    numbers = itertools.count()

    def is_helped():
        unaided.clear()
        hosted.store(*(episode(str(next(numbers))) for _ in range(writer.BUSY)))
        return not unaided

    eventually(is_helped, 60)
    assert hosted.recorder.count() == 1 + next(numbers)
    [process] = helpers()
    assert PASSWORD not in " ".join(process.cmdline())
    hosted.backend.close()
    assert not process.is_running()


@helped
def test_a_database_in_memory_has_no_helper(host, unaided):
    host("memory://").store(episode("a"))
    assert (unaided, helpers()) == (["a"], [])


@helped
@shared_kinds
def test_the_helper_stores_what_the_server_would(host, db, unaided, monkeypatch):
    tags = {ODD + str(number): "x" for number in range(20)}
    members = [episode(name, group=(ODD, 2), text=ODD * 50_000, tags=tags) for name in "ab"]
    hosted = host(db)
    hosted.store(*members)
    assert unaided == []
    assert delivered(hosted.recorder.lease("trainer", tags=tags)) == [["a", "b"]]

    monkeypatch.setattr(writer, "BUSY", math.inf)
    host(db).store(*members)
    assert (unaided, hosted.recorder.count()) == (["a", "b"], 2)


class Name(str):
    pass


@helped
@shared_kinds
@pytest.mark.parametrize(
    ("odd", "reason", "logged"),
    [
        (episode("a", reward=2), Reason.CONFLICT, "another episode"),
        (episode("nan", reward=math.nan), Reason.INVALID_REQUEST, "finite"),
        (episode("subclass", task=Name("small")), None, "Name"),
    ],
)
def test_a_batch_that_the_helper_cannot_store_whole_is_left_to_the_server(
    hosted, caplog, odd, reason, logged
):
    hosted.store(episode("a"))
    errors = hosted.backend._writer.store([episode("b"), odd, episode("c")])
    assert [error and error.reason for error in errors] == [None, reason, None]
    assert hosted.recorder.count() == 1 + errors.count(None)
    assert (logged in caplog.text, helpers()) == (True, [])


@helped
@shared_kinds
def test_a_batch_whose_confirmation_is_lost_is_stored_once(hosted, unaided, monkeypatch):
    def store(self, batch):
        helper.Helper.store(self, batch)
        raise ConnectionError

    monkeypatch.setattr(eager.AwaitedHelper, "store", store)
    hosted.store(episode("a"))
    assert (unaided, delivered(hosted.recorder.lease("trainer"))) == (["a"], [["a"]])


@helped
@shared_kinds
def test_killing_helpers_at_work_neither_loses_nor_repeats_an_episode(hosted, unaided, monkeypatch):
    monkeypatch.setattr(writer, "RESTART_SECONDS", 0)
    confirmed, over = [], threading.Event()

    def keep_storing():
        while not over.is_set():
            names = [str(len(confirmed) + number) for number in range(8)]
            hosted.store(*map(episode, names))
            confirmed.extend(names)

    with ThreadPoolExecutor() as pool:
        storing = pool.submit(keep_storing)
        try:
            for _ in range(5):
                enough = len(confirmed) + 40
                eventually(lambda enough=enough: storing.done() or len(confirmed) > enough, 60)
                [process] = helpers()
                process.kill()
        finally:
            over.set()
        storing.result()
    assert 0 < len(unaided) < len(confirmed)
    assert ids(hosted.recorder.episodes()) == confirmed


@helped
@only_on("sqlite")
@pytest.mark.parametrize("size", [1, 8 << 20], ids=["answering", "reading"])
def test_a_stuck_helper_is_killed_and_not_soon_replaced(hosted, unaided, monkeypatch, caplog, size):
    monkeypatch.setattr(helper, "ANSWER_SECONDS", 3)
    hosted.store(episode("a"))
    [process] = helpers()
    process.suspend()
    hosted.store(episode("b", text="x" * size))
    hosted.store(episode("c"))
    assert (unaided, hosted.recorder.count(), helpers()) == (["b", "c"], 3, [])
    assert caplog.text.count("did not answer") == 1


@helped
@only_on("sqlite")
def test_a_helper_that_cannot_start_is_done_without(hosted, monkeypatch, caplog):
    monkeypatch.setattr(sys, "executable", "/no/such/python")
    hosted.store(episode("a"))
    hosted.store(episode("b"))
    assert (hosted.recorder.count(), caplog.text.count("/no/such/python")) == (2, 1)


def test_a_helper_of_another_version_leaves_the_database_alone(tmp_path):
    orders = helper.Orders(schema.VERSION - 1, None, 1)
    stranger = eager.AwaitedHelper(f"sqlite:///{tmp_path}/recorder.db", orders)
    with pytest.raises(ConnectionError, match="another version"):
        stranger.is_ready()
    stranger.kill()
    assert os.listdir(tmp_path) == []


@helped
def test_the_helper_finds_the_database_from_any_folder(host, unaided, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hosted = host("sqlite:///odd %41?#/recorder.db")
    monkeypatch.chdir("odd %41?#")
    hosted.store(episode("a"))
    assert (unaided, hosted.recorder.count()) == ([], 1)


@helped
@pytest.mark.parametrize("is_replaced", [False, True])
def test_no_helper_stores_in_a_file_that_the_server_does_not_read(host, tmp_path, is_replaced):
    url = f"sqlite:///{tmp_path}/data/recorder.db"
    hosted = host(url)
    (tmp_path / "data").rename(tmp_path / "moved")
    if is_replaced:
        Database(url).close()
    hosted.store(episode("a"))
    assert (hosted.recorder.count(), helpers()) == (1, [])


@only_on("postgresql")
def test_a_location_keeps_what_is_odd_in_a_password(db):
    url = db.replace(PASSWORD, "%40%2F%25%20%3A") + "?connect_timeout=9"
    with closing(Database(url)) as given, closing(Database(given.location())) as passed_on:
        assert passed_on._backend.engine.url == given._backend.engine.url


@helped
@only_on("sqlite")
def test_the_size_that_retention_watches_counts_what_the_helper_stores(hosted, unaided):
    hosted.store(episode("a", text="x" * 9000))
    assert (unaided, hosted.backend._database.size > 9000) == ([], True)


@helped
@only_on("sqlite")
def test_the_helper_stores_nothing_in_a_full_database(host, db, unaided):
    hosted = host(db, retain_size=1e3, group_timeout=Fraction(600))
    hosted.store(episode("a", text="x" * 1000))
    assert unaided == []
    with fails_with(Reason.RECORDER_UNAVAILABLE, "full"):
        hosted.store(episode("b"))


@helped
@only_on("postgresql")
def test_an_outage_is_logged_once_and_help_resumes_after_it(
    postgres, hosted, unaided, stack, caplog, capfd, monkeypatch
):
    monkeypatch.setattr(writer, "RESTART_SECONDS", 0)
    hosted.store(episode("a"))
    stack.callback(postgres.start)
    postgres.stop()
    for _ in range(2):
        with fails_with(Reason.RECORDER_UNAVAILABLE):
            hosted.store(episode("b"))
    postgres.start()
    hosted.store(episode("b"))
    hosted.store(episode("c"))
    assert (unaided, hosted.recorder.count()) == (["b"], 3)
    assert (caplog.text.count("is failing"), caplog.text.count("works again")) == (1, 1)
    assert (caplog.text.count("without its helper"), PASSWORD in caplog.text) == (1, False)
    assert "is failing" not in capfd.readouterr().err


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_helper_outlives_its_server(launch, connect, tmp_path, ending):
    server = launch("--record", "--data-dir", tmp_path, wrapper=eager.WRAPPER)
    connect(server).reset("triage").close()
    [process] = helpers(server.pid)
    assert os.getpgid(process.pid) != os.getpgid(server.pid)
    server.send_signal(ending)
    assert "Traceback" not in server.communicate(timeout=60)[1]
    eventually(lambda: not is_running(process.pid))
    with closing(sqlite3.connect(tmp_path / "recorder.db")) as connection:
        assert connection.execute("SELECT count(*) FROM envwire_episodes").fetchall() == [(1,)]
