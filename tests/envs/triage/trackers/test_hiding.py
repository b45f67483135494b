import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwire_envs.triage.trackers.traces import MARK, split_traces

ANSWER = {"component": "iOS", "labels": ["regression"], "milestone": "Release 3.9"}


@pytest.mark.parametrize(
    "statement",
    [
        "Priority: High",
        "**Severity**: whatever",
        "- Prioridad: inmediata",
        "| Priority | High |",
        "### Priority\n\nHigh",
        "h3. Component\niOS",
        "### Area\n\nThe iPhone app",
        "### Priority\n- [x] High\n- [ ] Low",
        "Component/s: iOS",
        "Fix Version: Release 3.9",
        "<!-- @extra_labels: regression -->",
        "/priority important-soon",
        "/area ios",
        "Priority\nHigh",
        "priority=high",
        "    Priority: High,",
        "This is a high priority for us.",
    ],
)
def test_a_statement_of_the_answer_is_hidden_in_body_and_comments(one_bug, statement):
    text = f"It crashes.\n{statement}\nEvery time."
    bug = one_bug(body=text, comments=[text], **ANSWER)
    assert bug.body == bug.comments[0] == "It crashes.\nEvery time."


@pytest.mark.parametrize(
    "note",
    [
        "Raising this to Critical.",
        "Changed priority from Low to High.",
        "I can't believe this is P3!",
        "Not a blocker.",
        "Deprioritising.",
        "Moving to iOS.",
        "Changed component from Android to iOS.",
        "One for the iOS team.",
        "cc @org/ios-owners",
        "Added the regression label.",
        "Marking this as a regression.",
        "Setting the fix version.",
    ],
)
def test_a_note_of_triage_is_hidden_and_the_rest_of_its_comment_stays(one_bug, note):
    bug = one_bug(comments=[f"I saw it too. {note}", note], **ANSWER)
    assert bug.comments == ("I saw it too.",)


@pytest.mark.parametrize(
    "evidence",
    [
        "Only the iOS build crashes, and it looks like a regression.",
        "The priority queue drops items under high load.",
        "Thread priority is low.",
        "The label is cut on iOS.",
        "See p1.x and /logs/P1/out.",
        "Labels: none are drawn",
        "```\npriority: 10\n```",
        "It worked in 3.9.1 and 13.9.",
        "It goes away without my ad blocker.",
    ],
)
def test_evidence_stays(one_bug, evidence):
    bug = one_bug(body=evidence, comments=[evidence], **ANSWER)
    assert bug.body == bug.comments[0] == evidence


@pytest.mark.parametrize(
    "body",
    [
        "Broken filters:\n* Labels\n* Status\n* Priority\n* Owner",
        "### Components\nThe button and the menu",
        "new Job(\n  priority,\n  name)",
        'priority = heap.pop()\n  "severity": "ERROR",\n    priority: number',
    ],
)
def test_lists_and_code_in_a_body_are_not_taken_for_fields(one_bug, body):
    assert one_bug(body=body, **ANSWER).body == body


def test_comments_do_not_name_the_version_that_has_the_fix(one_bug):
    assert one_bug(comments=["Works in v3.9."], **ANSWER).comments == ("Works in v[version].",)


@pytest.mark.parametrize(
    "title",
    [
        "[P1] {}",
        "URGENT: {}",
        "{} (High priority)",
        "{} - P1",
        "[Release 3.9][sev2] {}",
        "P1 {}",
        "Urgent!! {}",
    ],
)
def test_a_title_loses_only_its_telling_tags(one_bug, title):
    plain = "[iOS] High load: f(p1) fails"
    assert one_bug(title=title.format(plain), **ANSWER).title == plain


def test_a_title_about_severity_keeps_its_topic(one_bug):
    title = "Severity filter: empty"
    assert one_bug(title=f"{title} [Severity major]").title == title


def test_a_related_bugs_title_loses_them_too(load):
    bugs, _ = load("id,title,priority,related\n1,Crash,P0,2\n2,[P0] Hang,P0,\n")
    assert bugs[0].related_bugs == ("2 (related): Hang",)


@pytest.mark.parametrize(
    "trace",
    [
        "java.io.IOException: no\n\tat a.B.c(B.java:1)\nCaused by: a.C\n\tat a.D.e(D.java:2)\n"
        "\t... 3 more",
        "E/App( 12): a.BadError\nE/App( 12): \tat a.B.c(B.java:1)",
        'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    g()\nKeyError: 1',
        "TypeError: no\n    at f (/app/a.js:1:2)\n    at /app/b.js:3:4",
        "goroutine 1 [running]:\nmain.f(0x1)\n\t/app/a.go:7 +0x1d",
        "#0  0x00007f in f () at a.c:1\n#1  0x00007e in main () at a.c:9",
        "a.rb:1:in `f'\n\tfrom a.rb:9:in `main'",
    ],
    ids=lambda trace: trace[:12],
)
@pytest.mark.parametrize("around", ["{}", "```\n{}\n```", "{{code:java}}\n{}{{code}}"])
def test_a_stack_trace_moves_behind_the_logs(one_bug, trace, around):
    text = f"It crashes:\n{around.format(trace)}\n\nAt home (twice)."
    bug = one_bug(body=text, comments=[text])
    assert bug.body == bug.comments[0] == f"It crashes:\n{MARK}\n\nAt home (twice)."
    assert bug.stack_trace == trace


@pytest.mark.parametrize("start", ["at a:", "#1 0x", "1 a 0x"])
def test_a_very_long_line_like_a_frame_is_read_once(start):
    text = f"It says\n{start}{'1' * 1_000_000}\nand stops."
    assert split_traces(text) == (text, [])


@given(st.lists(st.sampled_from(["at a.B.c(B.java:1)", "An Error", "at home", "", "#1 is bad"])))
def test_moving_traces_loses_no_line(lines):
    rest, traces = split_traces("\n".join(lines))
    assert rest.replace(MARK, "{}").format(*traces) == "\n".join(lines)


REPORTER = {"name": "tester", "login": "xyzzy", "displayName": "Given Family"}


@pytest.mark.parametrize(
    "name", ["Given Family", "given.family", "Given", "xyzzy", "@xyzzy", "[~xyzzy]", "/home/xyzzy"]
)
def test_a_person_has_one_pseudonym_under_every_name(one_bug, name):
    bug = one_bug(reporter=REPORTER, body=f"Ask {name}, given time.")
    assert re.fullmatch(r"user-[0-9a-f]{8}", bug.author)
    assert re.fullmatch(rf"Ask (@|\[~|/home/)?{bug.author}\]?, given time.", bug.body)


def test_a_name_beside_an_address_is_the_same_person(one_bug):
    bug = one_bug(
        author="Given Family <gf@example.invalid>", body="Given Family gf@example.invalid"
    )
    assert bug.body == f"{bug.author} {bug.author}"


def test_strangers_are_masked_in_every_field(one_bug):
    text = "@plugh and plugh+x@example.invalid, (In reply to Plugh [:plugh] from comment #1)"
    bug = one_bug(title=text, body=text, comments=[text], stacktrace=text, environment=text)
    assert "plugh" not in str(bug).lower()
    assert "example.invalid" not in str(bug)


@pytest.mark.parametrize(
    "text",
    ["?who=plugh%40example.invalid&x", r"c:\users\Given Plugh\a.txt", r"C:\\Users\\plugh\\a"],
)
def test_names_in_links_and_paths_are_masked(one_bug, text):
    assert "plugh" not in one_bug(body=text).body.lower()


@pytest.mark.parametrize(
    "code",
    [
        "@Override `@Foo` @babel/core react@18.2.0 a@2x.png git@example.invalid\n```\n@app\n```",
        "text[:10] + text[::-1] + params[:id] + rows[~seen] + [[:alpha]]",
        "@Transactional\npublic void f() {}\n@total = 0",
        "@chrome://browser/a.js:1:2",
        r"App\Users\Controller",
        "at app.Family.load(Family.java:1)",
    ],
)
def test_code_is_not_taken_for_people(one_bug, code):
    assert one_bug(body=code, reporter=REPORTER).body == code


def test_a_name_that_is_an_ordinary_word_is_masked_only_where_it_is_addressed(one_bug):
    text = "Will the server load a Long? Test user cannot.\n{0}, see this. Thanks, {0}."
    bug = one_bug(body=text.format("Will"), reporter="Will Long", cc=["server", "Test User"])
    assert bug.body == text.format(bug.author)


def test_a_login_that_others_use_in_titles_is_an_ordinary_word(load):
    others = "".join(f"Widget {n} breaks,Low,\n" for n in range(3))
    bugs, _ = load(f"title,priority,author\nThe widget is slow,Low,widget\n{others}")
    assert bugs[0].title == "The widget is slow"


def test_a_bots_name_is_not_masked(one_bug):
    comment = {"author": {"displayName": "Hadoop QA"}, "body": "-1 overall"}
    assert one_bug(body="Hadoop hangs.", comments=[comment]).body == "Hadoop hangs."


def test_names_can_be_kept(load):
    (bug,), _ = load("title,priority,author\nAsk @xyzzy,Low,xyzzy\n", keep_names=True)
    assert (bug.title, bug.author) == ("Ask @xyzzy", "xyzzy")
