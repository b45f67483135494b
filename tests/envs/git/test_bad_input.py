"""Whatever a workspace, a repository or Gitea holds, reading it gives a result or our own error."""

import json
import os
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwire_envs import DataError, PolicyMistake, Unavailable
from envwire_envs.git import Gitea
from envwire_envs.git.files import WorkspaceFiles
from envwire_envs.git.gitea import GiteaSource
from envwire_envs.git.inspection import Unsolved, _parse_commits
from envwire_envs.git.objects import Commit
from envwire_envs.git.reports import report_listings
from envwire_envs.git.sources import Folder
from tests.envs.damage import damaged
from tests.envs.git.gitea_server import answering

FIRST = Commit("First", {"a": "1"}, None, 1)
COMMITS = {commit.id: commit for commit in (FIRST, Commit("Second", {"a": "2"}, FIRST, 2))}
BATCH = b"".join(
    b"%s commit %d\n%s\n" % (commit.id.encode(), len(content), content)
    for commit in COMMITS.values()
    for content in [commit.objects[-1].content]
)


def joined(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=6).map("".join)


@given(damaged(BATCH) | st.binary())
def test_a_damaged_commit_is_never_believed(batch):
    with suppress(Unsolved):
        for found in _parse_commits(batch).values():
            real = COMMITS[found.id]
            assert found.subject == real.subject
            assert found.parents == ((real.parent.id,) if real.parent else ())


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("outside") / "workspace"
    (root / "folder").mkdir(parents=True)
    (root / "file").write_text("inside")
    root.with_name("secret").write_text("outside")
    for name, target in {"up": "..", "loop": "loop", "dangling": "../new"}.items():
        (root / name).symlink_to(target)
    return WorkspaceFiles(root, (os.getuid(), os.getgid()))


PARTS = "folder file up loop dangling secret workspace new . .. é \0"


@given(
    st.sampled_from(["", "/workspace/"]),
    st.lists(st.sampled_from([*PARTS.split(), "x" * 300]), max_size=4).map("/".join),
    st.sampled_from(["", "/", "/."]),
)
def test_any_path_stays_in_the_workspace_or_is_a_policy_mistake(files, start, middle, end):
    path = start + (middle or ".") + end
    with suppress(PolicyMistake):
        assert files.read(path, 100) != b"outside"
    with suppress(PolicyMistake):
        if not files.resolve(path).is_symlink():
            files.write(path, b"inside")
    assert sorted(os.listdir(files.root.parent)) == ["secret", "workspace"]
    assert files.root.with_name("secret").read_text() == "outside"


@given(
    damaged(b"gitdir: ../store\n") | st.just(b"gitdir: ../store\n"),
    damaged(b"ref: refs/heads/main\n"),
    damaged(b"[extensions]\n\tobjectformat = sha1\n"),
)
def test_any_folder_gives_listings_or_a_data_error(tmp_path_factory, link, head, config):
    folder = tmp_path_factory.getbasetemp() / "damaged"
    for name in ("app", "store/objects"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name, content in {"app/.git": link, "store/HEAD": head, "store/config": config}.items():
        (folder / name).write_bytes(content)
    with suppress(DataError):
        (listing,) = Folder(folder / "app").listings()
        assert listing.default_branch.encode() in head + b"main"


@given(
    joined("http://", "https://", "host", ":3000", *":/@?#[]. \n"),
    joined("token", *":é€ \n\udce9"),
)
def test_any_gitea_settings_can_be_sent_or_are_a_data_error(url, credentials):
    with suppress(DataError):
        assert set(Gitea(url).url).isdisjoint("?# \n")
    with suppress(DataError):
        Gitea("http://host", credentials)
        assert ":" in credentials or credentials.isascii()


REPOSITORY = {"name": "app", "full_name": "me/app", "description": "", "default_branch": "main"}
CHANGES = st.dictionaries(
    st.sampled_from(list(REPOSITORY)), st.sampled_from([None, 1, [], "\ud800"])
)


def test_any_reply_from_gitea_gives_listings_or_an_outage(tmp_path):
    replies = []

    def page(changes):
        return json.dumps({"data": [REPOSITORY | changes]}).encode()

    @given(damaged(page({})) | CHANGES.map(page) | st.just(b'{"more": ' + b"[" * 100_000))
    def list_after(reply):
        replies[:] = page({}), reply
        source = GiteaSource(Gitea(url), tmp_path)
        with suppress(Unavailable):
            assert report_listings(source.listings()).text.encode()
        source.close()

    with answering(lambda query: replies[query["limit"] != "1"]) as url:
        list_after()
