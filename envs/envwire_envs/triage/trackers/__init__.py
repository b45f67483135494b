"""Turns what Jira, Bugzilla, GitHub and spreadsheets export into bugs.

`exports` reads rows, with `tables` and `xml_exports`. `columns` and `tickets` make each a ticket.
`importing` makes bugs of them, with `priorities`, `traces`, `leaks` and `people`.
"""
