"""Commands are split as a shell would split them, and what needs a shell is refused."""

import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwire_envs import PolicyMistake
from envwire_envs.git.command_line import split_check, split_command

PIECES = [*"a \t'\"\\;|&<>$`*#~\né", "\\\n", "'$a|'", '"a \\$a"', '"\\`\\\n"', '"a$"', " a "]
COMMANDS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("add . && git commit", '"&&" cannot be used'),
        ("log | head", '"|" cannot be used'),
        ("add .; git commit", '";" cannot be used'),
        ("diff > patch", '">" cannot be used'),
        ("add .\ngit commit", "a second line"),
        ("commit -m 'open", "no closing quotation"),
        ("git ", "empty"),
        ("log \0", "NUL"),
        ("log " + "x" * 40_000, "longer than"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_command_that_needs_a_shell_is_explained(command, text):
    with pytest.raises(PolicyMistake) as caught:
        split_command(command)
    assert text in str(caught.value)


@given(st.lists(st.text(st.sampled_from("a '\"\\;|&>$(\né")), max_size=4))
def test_any_quoted_arguments_come_through_unchanged(arguments):
    assert split_command(shlex.join(["git", "log", *arguments])) == ["log", *arguments]


@given(COMMANDS | st.text())
def test_any_command_gives_arguments_or_a_policy_mistake(command):
    try:
        arguments = split_command(command)
    except PolicyMistake:
        return
    assert arguments
    assert "\0" not in "".join(arguments)


@pytest.mark.parametrize(
    "check",
    [
        "git log|grep fix",
        "test -f a && test -f b",
        'test -z "$(git status --porcelain)"',
        'test -n "`ls`"',
        "test -f $HOME/done",
        "grep -q fixed *.txt",
        "grep -q fixed <a.txt",
        "test -f a # or b",
        "true\nfalse",
    ],
)
def test_a_check_that_a_shell_would_read_otherwise_is_refused(check):
    with pytest.raises(ValueError, match=r"there is no shell.*sh -c"):
        split_check(check)
    assert split_check(f"sh -c {shlex.quote(check)}") == ["sh", "-c", check]


@given(COMMANDS)
def test_an_accepted_check_has_the_arguments_that_a_shell_would_give(tmp_path_factory, text):
    check = f"printf '%s/' first {text}"
    try:
        _, _, *arguments = split_check(check)
    except ValueError:
        return
    folder = tmp_path_factory.getbasetemp()
    printed = subprocess.check_output(["/bin/sh", "-c", check], cwd=folder, env={}, timeout=20)
    assert printed.decode().split("/")[:-1] == arguments
