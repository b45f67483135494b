import pytest

from envwire_envs import DataError


def sheet(values, header="title,priority"):
    return header + "".join(f"\nBug {n} of {values},{v}" for n, v in enumerate(values.split(";")))


def ranks(bugs):
    return " ".join(bug.answer.priority for bug in bugs)


def issues(*labels):
    return [{"number": n, "title": "Crash", "labels": each} for n, each in enumerate(labels)]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("Critical;High;normal;LOWEST", "P0 P1 P2 P3"),
        ("Critical;Major;Trivial", "P1 P2 P3"),
        ("P1;P2;P4", "P1 P2 P3"),
        ("P1;P2;P4;P5", "P0 P1 P3 P3"),
        ("0;1.0;Priority 2", "P0 P1 P2"),
        ("1 - Critical;2 - High", "P0 P1"),
        ("Blocker - P1;Major - P3", "P0 P2"),
        ("P0: Blocker;P1: Critical;P3: Somewhat important", "P0 P1 P3"),
        ("P1-Immediate;P2-High;P3-Medium", "P0 P1 P2"),
        ("High;--;Unspecified;No priority;N/A", "P1"),
    ],
)
def test_the_first_scale_that_holds_every_value_is_taken(load, values, expected):
    assert ranks(load(sheet(values))[0]) == expected


def test_bugzillas_p1_is_the_top_and_the_other_reading_is_mentioned(load):
    bugs, summary = load(sheet("P1;P2", "short_desc,priority"))
    assert ranks(bugs) == "P0 P1"
    assert "P0 to P4 fits too" in summary.scales[-1]
    assert ranks(load(sheet("Highest;Normal", "short_desc,priority"))[0]) == "P0 P2"


def test_pages_share_a_scale_and_other_trackers_do_not(load):
    assert ranks(load(sheet("Critical"), sheet("Blocker"))[0]) == "P1 P0"
    assert ranks(load(sheet("Critical;High"), sheet("Critical;Major"))[0]) == "P0 P1 P1 P2"
    assert ranks(load(sheet("P1", "short_desc,priority"), sheet("P1;P2"))[0]) == "P0 P1 P2"


def test_values_on_no_scale_need_the_users_mapping(load):
    mixed = sheet("High;Low;Blocker;Nice to have")
    with pytest.raises(DataError, match=r'line 4: .*"Blocker" \(1\), "Nice.*--priority Blocker='):
        load(mixed)
    bugs, summary = load(mixed, priorities={"blocker": "P0", "nice to have": "skip"})
    assert (ranks(bugs), summary.skipped) == ("P1 P3 P0", {"a priority mapped to skip": 1})
    assert ranks(load(sheet("🔴;🟢"), priorities={"🔴": "P0", "🟢": "P3"})[0]) == "P0 P3"


def test_a_mapping_that_matches_nothing_is_pointed_out(load):
    assert '"Hihg"' in load(sheet("High"), priorities={"Hihg": "P0"})[1].scales[-1]


def test_mapping_one_value_does_not_move_the_others(load):
    assert ranks(load(sheet("Blocker;Critical"), priorities={"Blocker": "P1"})[0]) == "P1 P1"


@pytest.mark.parametrize(
    "label",
    ["priority-important", "prio:p1", "Pri: 1", "HIGH", "P1", "P-high", "high priority", "prio1"],
)
def test_a_priority_label_is_the_priority_and_not_a_label(load, label):
    (bug,), _ = load(issues([label, "priority-queue", "effort: low", "S3", "sev2"]))
    assert bug.answer.priority == "P1"
    assert bug.answer.labels == ("effort: low", "priority-queue", "S3")


def test_bare_words_are_priorities_only_where_nothing_plainer_is(load):
    bugs, summary = load(issues(["P2", "major"], ["minor"]))
    assert (ranks(bugs), summary.skipped) == ("P2", {"no priority": 1})
    assert ranks(load("title,priority,labels\nOne,,P2\n")[0]) == "P2"


def test_the_more_urgent_of_two_priorities_is_taken_aloud(load):
    bugs, summary = load(issues(["P2", "P1"]))
    assert ranks(bugs) == "P1"
    assert "  bugs with two priorities, given the more urgent: 1" in summary.lines()
