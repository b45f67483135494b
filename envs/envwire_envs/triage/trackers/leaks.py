"""Takes out of a report whatever states how it was triaged.

Evidence stays: "the iOS build crashes" points to the iOS team, but "moving to iOS" is the answer.
"""

import re
from collections.abc import Iterable

from envwire_envs.triage.trackers.labels import states_urgency
from envwire_envs.triage.trackers.priorities import (
    LEVELS,
    PRIORITY_WORDS,
    SEVERITY_WORDS,
    readings,
)
from envwire_envs.triage.trackers.wording import outside_code, word_set, words

HIDDEN_VERSION = "[version]"

_MAX_BOXES = 200
_URGENCY = frozenset((*PRIORITY_WORDS, *SEVERITY_WORDS, "urgency"))
_RANKING = frozenset(
    f"{before}prioriti{s}{end}"
    for before in ("", "de", "re")
    for s in "sz"
    for end in ("e", "ed", "ing", "ation")
) | {"priorities"}
_PLACES = word_set(
    "label labels tag tags keyword keywords component components team area milestone"
)
_COMMANDS = _URGENCY | _PLACES | word_set("kind sig triage modify relabel unlabel")
_ALARMS = _COMMANDS | _RANKING | LEVELS | word_set("blockers fix fixversion target")
"""Text with none of these, and none of its own answer's words, needs no closer look."""


def _any_of(choices: Iterable[str]) -> str:
    return f"(?:{'|'.join(sorted(choices))})"


# These read words: in lower case, with single spaces and no punctuation.
_LEVEL, _URGENT, _PLACE = map(_any_of, (LEVELS, _URGENCY, _PLACES))
_VERB = (
    r"(?:add|appli|apply|mark|set|sett|mov|rais|bump|lower|downgrad|upgrad|escalat|chang|promot"
    r"|demot|triag|(?:re)?(?:classif[iy]|assign|target|label|labell|tag|tagg)|rout|punt|push|defer"
    r"|schedul|mak|leav|keep|fil|belong|send|hand|transferr?)(?:e|es|s|ed|ing)?"
)
_FILLER = r"(?: (?:this|it|one|the|a|an|bug|issue|ticket|over|back|out|up|down|from \S+)){0,4}"
_FIELD = re.compile(
    rf"(?:extra |suggested |issue |bug )?(?:({_URGENT})(?: level)?|{_PLACE}(?: s)?"
    r"|(?:fix|target) ?(?:versions?|milestone|release)(?: s)?)"
)
_TECHNICAL = re.compile(
    r"\b(?:(?:thread|process|task|job|log|rule|css|ha[sd]|takes?) (?:priority|severity)"
    r"|priority (?:queue|inversion|class|order|over|thread|process)"
    r"|(?:ad|ads|pop ?up|content|script|tracker|cookie) blockers?\b)"
)
_GIVES_LEVEL = re.compile(
    rf"\b(?:{_URGENT}(?: \S+){{0,4}}? {_LEVEL}|{_LEVEL} {_URGENT}|(?:is|s|as|a) (?:blocker|p[0-5])"
    rf"|{_VERB}{_FILLER} (?:to|as|it|this)(?: an?)? {_LEVEL})\b"
)
_DISCUSSES_TRIAGE = re.compile(
    rf"\b(?:{_any_of(_URGENCY | _RANKING)}|blockers?|fix ?versions?|target milestone)\b|^{_LEVEL}$"
    r"|\b(?:this|it) (?:is|s)(?: an?| very| not){0,2} (?:critical|urgent|major|minor|trivial)\b"
)
_BEFORE_NAME = re.compile(
    rf"\b(?:{_VERB}{_FILLER}(?: {_PLACE})?(?: from \S+)? (?:to|as|into|under|with)"
    rf"|(?:schedul|(?:re)?target|belong)\w*{_FILLER} (?:for|in)"
    rf"|{_VERB}{_FILLER} {_PLACE}|{_PLACE} (?:is|should be|(?:changed|set)(?: from \S+)? to)"
    r"|(?:re)?(?:label|tag)[lg]?(?:ed|ing))(?: the| a)? (?=(.{1,200}))"
)
_BEFORE_PLACE = re.compile(rf"\b(?:{_VERB}|for|to|by){_FILLER} (?=(.{{1,200}}?) {_PLACE}\b)")

# These read the text as it was written.
_CODE_NAME = re.compile(r"(?<![\w/.-])P[0-5](?![\w/-]|\.\w)")
_TEAM_MENTION = re.compile(r"(?<!\S)@[\w-]+/([\w-]+)")
_COMMAND = re.compile(r"\s*(?:/(?:remove-)?|@[\w-]+:? +(?=label|modify))([a-z]+) ")
_FIELD_LINE = re.compile(r"([^:\uff1a=|]{1,60})(?:[:\uff1a=|]|\s[-\u2013]\s)(.*)")
_CODE_LINE = re.compile(r"^(?: {4}|\t)(?!\s*[-*])|^[^:]*=|[,;{(]\s*$")
_HEADING = re.compile(r"\s*(?:#|\*\S|__|h\d\.)")
_DECORATION = re.compile(r"^[\W\d_]*(?:h\d\.)?")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?=\s)")
_TITLE_TAG = re.compile(
    r"(?:[\[\u3010]|\((?<!\w\())([^\[\]()\u3010\u3011]{1,40})[\])\u3011]:?"
    r"|^([^:|\[(]{1,24}?)(?::|\s[-|\u2013\u2014]\s)|\s[-|\u2013\u2014]\s([^-|]{1,24})$"
    r"|^(P[0-5]|URGENT|BLOCKER)\s|^(\w{1,10})!+"
)
_VERSION = re.compile(r"(?<![\d.])\d+(?:\.\d+)+")


def plain_title(title: str, milestones: Iterable[str] = ()) -> str:
    """Drop tags such as `[P1]` and `Urgent:`."""

    def drop(found: re.Match[str]) -> str:
        tag = found[found.lastindex or 0].strip()
        return " " if states_urgency(tag) or tag in milestones else found[0]

    return " ".join(_TITLE_TAG.sub(drop, title).split()) or title


class Secrets:
    """One bug's answer in its tracker's own words. `hidden` counts what was taken out."""

    def __init__(self, priorities: list[str], places: list[str], milestones: list[str]) -> None:
        """`places` are its labels and teams."""
        self._levels = {reading for value in priorities for reading in readings(value)}
        self._milestones = milestones
        names = list(filter(None, map(words, (*places, *milestones, *priorities))))
        self._names = tuple(f"{' '.join(name)} " for name in names)
        self._first_words = {name[0] for name in names}
        self.hidden = 0

    def hide_in_body(self, text: str) -> str:
        return self._hide(text, is_comment=False)

    def hide_in_comment(self, text: str) -> str:
        """Comments come after triage, so they lose more: any priority, and the fix's version."""
        text = self._hide(text, is_comment=True)
        for milestone in self._milestones:
            for version in _VERSION.findall(milestone) or [milestone]:
                if version in text and not version.isdigit() and any(map(str.isdigit, version)):
                    pattern = (
                        rf"(?:(?<![^\W_]|\.)|(?<=[A-Za-z])(?=\d)){re.escape(version)}(?!\.?\d)"
                    )
                    text, count = re.subn(pattern, HIDDEN_VERSION, text)
                    self.hidden += count
        return text

    def _is_harmless(self, found: list[str]) -> bool:
        return _ALARMS.isdisjoint(found) and self._first_words.isdisjoint(found)

    def _hide(self, text: str, is_comment: bool) -> str:
        if self._is_harmless(words(text)):
            return text
        return outside_code(text, lambda prose: self._hide_lines(prose, is_comment)).strip()

    def _hide_lines(self, text: str, is_comment: bool) -> str:
        kept = []
        lines = text.split("\n")
        resume = 0
        for number, line in enumerate(lines):
            if number < resume:
                continue
            found = words(line)
            if self._is_harmless(found):
                kept.append(line)
            elif end := self._end_of_section(lines, number):
                resume = end
                self.hidden += 1
            elif self._is_field(line):
                self.hidden += 1
            else:
                sentences = _SENTENCE_END.split(line)
                safe = [each for each in sentences if not self._tells(each, is_comment)]
                self.hidden += len(sentences) - len(safe)
                if safe:
                    kept.append(line if safe == sentences else "".join(safe).strip())
        return "\n".join(kept)

    def _end_of_section(self, lines: list[str], at: int) -> int:
        """Find the end of an issue form's section for a part of the answer, or give 0."""
        line = lines[at]
        field = len(line) <= 60 and _FIELD.fullmatch(" ".join(words(_DECORATION.sub("", line))))
        if not field or line.rstrip().endswith((",", ";")):
            return 0
        end = _end_of_value(lines, at + 1)
        is_marked = bool(_HEADING.match(line)) or ":" in line
        tells = self._is_answer(field, " ".join(lines[at + 1 : end]))
        if field[1]:
            # A bare "Priority" may be an item in a list.
            return end if is_marked or tells else 0
        # "Component" asks for the answer, in whatever words; "Components" may be any heading.
        return end if is_marked and (tells or not field[0].endswith("s")) else 0

    def _is_answer(self, field: re.Match[str], value: str) -> bool:
        return self._is_named_in(value) or bool(field[1] and not LEVELS.isdisjoint(words(value)))

    def _is_field(self, line: str) -> bool:
        """Tell whether it is a line like `**Priority:** High` or `/area docs`."""
        if (command := _COMMAND.match(line)) and command[1] in _COMMANDS:
            return True
        parts = _FIELD_LINE.match(_DECORATION.sub("", line))
        if not parts or not (field := _FIELD.fullmatch(" ".join(words(parts[1])))):
            return False
        return bool(field[1] and not _CODE_LINE.search(line)) or self._is_answer(field, parts[2])

    def _tells(self, sentence: str, is_comment: bool) -> bool:
        found = words(sentence)
        if self._is_harmless(found):
            return False
        said = " ".join(found)
        if is_comment and not self._first_words.isdisjoint(found) and self._places(sentence, said):
            return True
        if _ALARMS.isdisjoint(found):
            return False
        said = _TECHNICAL.sub("", said)
        if not is_comment:
            return not self._levels.isdisjoint(found) and bool(_GIVES_LEVEL.search(said))
        return bool(
            _CODE_NAME.search(sentence)
            or _DISCUSSES_TRIAGE.search(said)
            or _GIVES_LEVEL.search(said)
        )

    def _places(self, sentence: str, said: str) -> bool:
        """Tell whether it gives the bug one of its own labels, teams or milestones."""
        return (
            any(f"{after} ".startswith(self._names) for after in _BEFORE_NAME.findall(said))
            or any(f"{name} " in self._names for name in _BEFORE_PLACE.findall(said))
            or any(map(self._is_named_in, _TEAM_MENTION.findall(sentence)))
        )

    def _is_named_in(self, text: str) -> bool:
        said = f" {' '.join(words(text))} "
        return any(f" {name}" in said for name in self._names)


def _end_of_value(lines: list[str], at: int) -> int:
    """Skip what an issue form puts under a field's name: boxes to tick, or one short line."""
    while at < len(lines) and not lines[at].strip():
        at += 1
    start, last = at, min(at + _MAX_BOXES, len(lines))
    while at < last and lines[at].lstrip().startswith(("- [", "* [")):
        at += 1
    is_value = at == start < len(lines) and len(lines[at]) <= 80 and not lines[at].startswith("#")
    return at + is_value
