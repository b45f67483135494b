"""Replaces e-mail addresses and people's names with pseudonyms."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from hashlib import blake2b

from envwire_envs.triage.trackers.tickets import Person
from envwire_envs.triage.trackers.wording import outside_code, word_set, words

_MAX_NAME_WORDS = 6
_ROLES = word_set(
    "admin administrator anonymous bot build default former ghost github guest jira nobody none"
    " root support system team test tester the unassigned unknown user"
)
_ALSO_WORDS = word_set(
    "android apple april august baker bell best bill black blue brown bush cache case chase chip"
    " chrome client cloud code cook core cross dash data day dev docker drew driver early edge"
    " field file fox frank free gold good grace grant gray green grey guy hall hand hill hope hunt"
    " jack java june just key king lane last light link linux little long love low mail main major"
    " man march mark master max may miles min mobile more node page park patch ping pool port post"
    " power price python ray read real red release rich rose ruby rust security server service"
    " shell short small smart son spring stack star still stone store street strong sun swift"
    " walker wall ward watch web west white will windows wood young"
)
_TITLES_PER_USE = 1000
_FEWEST_USES = 3
_NOT_PEOPLE = word_set(
    "override test before after deprecated inject autowired bean component nullable param"
    " return returns throws import media property dataclass classmethod staticmethod latest next"
)
_FILE_TYPE = r"(?:png|jpe?g|gif|svg|webp|jsm?|[cm]js|tsx?|css|html|json|service|java|cpp)\b"
_ADDRESS = re.compile(
    rf"(?<![\w.+%-])(?!git@)[\w.+%'-]{{1,64}}+@(?:[\w-]{{1,63}}\.){{1,8}}(?!{_FILE_TYPE})"
    r"[^\W\d_]{2,24}\b(?!\.\w)"
)
_MENTION = re.compile(
    r"@(?<![\w`./@]@)(?<!<!-- @)([A-Za-z][\w-]*+(?>(?:\.[\w-]+)*))"
    r"(?![/(@\[]|://| ?=|\n\s*+(?:public|private|protected|class|def|static|final|void) )"
)
# Each has the text that must be present, and a pattern whose group is a name.
_MARKED = (
    ("(In reply to ", re.compile(r"\(In reply to ([^\n]{1,200}?) from comment")),
    # After a name or a bracket these are subscripts, as in `rows[~seen]` and `params[:id]`.
    ("[~", re.compile(r"(?<![A-Za-z\d_)])\[~(?:accountid:)?([^\]\n]{1,128})\]")),
    ("[:", re.compile(r"(?<![\w\])\[])\[::?([A-Za-z][\w.-]{1,39})\]")),
    ("%40", re.compile(r"(?<![\w.+-])([\w.+-]{1,64}%40(?:[\w-]{1,63}\.){1,8}[A-Za-z]{2,24})\b")),
    (" [at] ", re.compile(r"(?<![\w.+-])([\w.+-]{1,64} \[at\] [\w-]+(?:\.[\w-]+)+)")),
    ("/home/", re.compile(r"(?<![\w.])/home/([\w.-]+)")),
    ("/Users/", re.compile(r"/Users/([\w.-]+)")),
    (":\\", re.compile(r":\\+(?i:users)\\+([\w.-]+(?:(?: [\w.-]+){1,2}(?=\\))?)")),
)
_GREETING = re.compile(r"(?i:\b(?:hi|hello|hey|dear|thanks|thank you|regards|cheers|cc|ask))\W+\Z")
_IN_IDENTIFIER = re.compile(r"(?<=\w[._])|[^\W_]++(?:[(_]|\.\w)")
_RUN = re.compile(r"[^\W_]+")
_ASIDE = re.compile(r"(?<=\w)\s*[\[(].*")


class People:
    """Meets everyone in an export, and then masks them. A person keeps one pseudonym."""

    def __init__(self) -> None:
        self._main_names: dict[str, str] = {}
        self._first_words: set[str] = set()
        self._titles = 0
        self._title_words: Counter[str] = Counter()

    def meet(self, people: Iterable[Person], title: str) -> None:
        """Take one bug's people. Its title shows which words are ordinary in this project."""
        title_words = set(words(title))
        for person in people:
            names = list(filter(None, map(_key, person)))
            title_words.difference_update(*map(str.split, names))
            main = next(filter(None, map(self._main_names.get, names)), min(names, default=""))
            for name in names:
                self._main_names.setdefault(name, main)
                if not name.isalpha() and len(name) > 4:
                    self._first_words.add(name.partition(" ")[0])
        self._titles += 1
        self._title_words.update(title_words)

    def pseudonym(self, name: str) -> str:
        # Numbering people as they come would give away the order of an export sorted by priority.
        key = _key(name) or name
        main = self._main_names.get(key, key)
        return f"user-{blake2b(main.encode(), digest_size=4, key=self._salt).hexdigest()}"

    def mask(self, text: str, short_names: Mapping[str, str]) -> str:
        for sign, pattern in _MARKED:
            if sign in text:
                text = pattern.sub(self._mask_group, text)
        if "@" in text:
            text = _ADDRESS.sub(lambda found: self.pseudonym(found[0]), text)
            text = outside_code(text, lambda prose: _MENTION.sub(self._mask_mention, prose))
        found = words(text)
        if self._first_words.isdisjoint(found) and short_names.keys().isdisjoint(found):
            return text
        pieces: list[str] = []
        end = 0
        for start, stop, name in self._bare_names(text, short_names):
            pieces += text[end:start], self.pseudonym(name)
            end = stop
        return "".join(pieces) + text[end:]

    def _bare_names(
        self, text: str, short_names: Mapping[str, str]
    ) -> Iterator[tuple[int, int, str]]:
        """Yield where each name starts and stops, and whose it is."""
        runs = list(_RUN.finditer(text))
        found = [run[0].lower() for run in runs]
        free = 0
        for at, word in enumerate(found):
            if at < free:
                continue
            for length in range(_MAX_NAME_WORDS if word in self._first_words else 0, 0, -1):
                name = " ".join(found[at : at + length])
                if name in self._main_names and not name.isalpha() and at + length <= len(runs):
                    free = at + length
                    yield runs[at].start(), runs[free - 1].end(), name
                    break
            else:
                if (name := short_names.get(word, "")) and self._is_person(runs[at], name):
                    yield runs[at].start(), runs[at].end(), name

    def _is_person(self, run: re.Match[str], name: str) -> bool:
        """Tell whether one word of a name stands for the person: "Will it load?" does not."""
        text, word, start = run.string, run[0].lower(), run.start()
        is_part = " " in name
        if is_part and (run[0].islower() or _IN_IDENTIFIER.match(text, start)):
            return False
        uses = max(_FEWEST_USES, self._titles / _TITLES_PER_USE)
        if word not in _ALSO_WORDS and self._title_words[word] < uses:
            return True
        begins_line = text[start - 1 : start] in ("", "\n")
        is_addressed = begins_line and text[run.end() : run.end() + 1] in ("", ",")
        return run[0].istitle() and bool(
            is_addressed or _GREETING.search(text, max(start - 20, 0), start)
        )

    def _mask_group(self, found: re.Match[str]) -> str:
        text = found.string
        before, after = text[found.start() : found.start(1)], text[found.end(1) : found.end()]
        return before + self.pseudonym(found[1]) + after

    def _mask_mention(self, found: re.Match[str]) -> str:
        return found[0] if found[1].lower() in _NOT_PEOPLE else self._mask_group(found)

    @cached_property
    def _salt(self) -> bytes:
        """Keep whoever lacks the export from testing a guessed name."""
        return blake2b("\n".join(sorted(self._main_names)).encode()).digest()


def short_names(people: Iterable[Person]) -> dict[str, str]:
    """Map one-word logins, first names and surnames to whose they are.

    These may also be ordinary words, so they are masked only in those people's own bugs.
    """
    return {
        word: key
        for person in people
        for name in person
        if "@" not in name and (key := _key(name)) and _ROLES.isdisjoint(key.split())
        for word in (key.split() if " " in name or key.isalpha() else ())
        if len(word) > 2 + key.isalpha() and word.isalpha()
    }


@lru_cache(maxsize=16384)
def _key(name: str) -> str:
    """Simplify a name, or give "" if it is no one's."""
    key = " ".join(words(_ASIDE.sub("", name[:200])))
    return "" if _ROLES.issuperset(key.split()) or key.replace(" ", "").isdigit() else key
