"""Turns what Jira, Bugzilla, GitHub and spreadsheets export into bugs.

`exports` reads rows, with `tables` and `xml_exports`. `columns` and `tickets` make each a ticket.
`importing` runs the whole: `sources` finds the priority scale, and then `drafting` makes each
ticket a bug, with `traces`, `leaks` and `people`.
"""
