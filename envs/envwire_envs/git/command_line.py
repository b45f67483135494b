"""Splits a command into arguments, as a shell would quote them but with no shell."""

import re
import shlex

from envwire_envs.failures import PolicyMistake

MAX_LENGTH = 32 << 10

_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_ESCAPE = re.compile(r"\\.", re.DOTALL)
# A shell drops these backslashes outside single quotes, and shlex would keep them.
_UNESCAPED = {"\\\n": "", "\\$": "$", "\\`": "`"}
_OPERATOR = re.compile(r"&&|\|\||(?<!\S)(?:\||\d?>|<(?!\S))|[;&](?!\S)|\$\(|\n")
_EXPANSION = re.compile(r"\$[\w({?$@*#!-]|`")
_SYNTAX = re.compile(rf"[|&;<>]+|[*\n]|(?<!\S)[#~]|{_EXPANSION.pattern}")


def split_command(command: str) -> list[str]:
    """Give the arguments of a policy's git command."""
    check_text("command", command)
    try:
        arguments = _split(command)
    except ValueError as error:
        raise PolicyMistake(f"cannot split the command: {error}") from None
    # Passed on as arguments, these would only draw a puzzling complaint from git.
    if operator := _OPERATOR.search(_unquoted(command)):
        raise PolicyMistake(f"{_no_shell(operator)}; run one git command")
    if arguments[:1] == ["git"]:
        del arguments[0]
    if not arguments:
        raise PolicyMistake('the command is empty; try "git status"')
    return arguments


def split_check(check: str) -> list[str]:
    """Give the arguments of a task's check, or raise ValueError.

    Nobody sees a check's output, and taken as plain words `ls | grep x` or `test -n "$(ls)"` would
    give every episode the same reward. So this refuses more than `split_command` does.
    """
    arguments = _split(check)
    in_quotes = (_ESCAPE.sub(" ", text) for text in _QUOTED.findall(check) if text[0] == '"')
    if found := _SYNTAX.search(_unquoted(check)) or _EXPANSION.search("".join(in_quotes)):
        raise ValueError(f"{_no_shell(found)}; put it in single quotes, as in sh -c 'COMMAND'")
    if not arguments or "\0" in check:
        raise ValueError("it is empty, or holds a NUL character")
    return arguments


def check_text(name: str, text: str) -> None:
    """Refuse what cannot be passed to a program as an argument or a variable."""
    if "\0" in text:
        raise PolicyMistake(f"the {name} holds a NUL character")
    if len(text.encode()) > MAX_LENGTH:
        raise PolicyMistake(f"the {name} is longer than {MAX_LENGTH:,} bytes")


def _split(command: str) -> list[str]:
    def unescape(quoted: re.Match[str]) -> str:
        if quoted[0].startswith("'"):
            return quoted[0]
        return _ESCAPE.sub(lambda escape: _UNESCAPED.get(escape[0], escape[0]), quoted[0])

    try:
        return shlex.split(_QUOTED.sub(unescape, command))
    except ValueError as error:
        raise ValueError(str(error).lower()) from None


def _unquoted(command: str) -> str:
    """Join continued lines, and put a dot in place of whatever is quoted."""
    return _QUOTED.sub(lambda quoted: "" if quoted[0] == "\\\n" else ".", command).strip()


def _no_shell(syntax: re.Match[str]) -> str:
    found = "a second line" if syntax[0] == "\n" else f'"{syntax[0]:.10}"'
    return f"there is no shell, so {found} cannot be used"
