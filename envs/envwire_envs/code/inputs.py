"""All that a backend is told of a case."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from envwire_envs.code import exact_json
from envwire_envs.code.suites import AssertCase, CallCase, Case, FrameworkCase, StdioCase


def input_of(case: Case) -> str:
    match case:
        case StdioCase():
            return case.stdin
        case CallCase():
            return exact_json.dumps([case.function, case.arguments, case.has_integer_keys])
        case AssertCase():
            return exact_json.dumps([case.setup, case.tested, case.test])
        case FrameworkCase():
            return case.test


@dataclass(frozen=True, slots=True)
class CaseInputs:
    """Each input repeats the setup code, so all of them at once could fill the memory."""

    cases: Sequence[Case]

    def __len__(self) -> int:
        return len(self.cases)

    def __iter__(self) -> Iterator[str]:
        return map(input_of, self.cases)
