"""Many scans in one folder. `cohort.Cohort` is the way in.

`keywords` checks a call's options, and `run` does its work. `choices` settles the options,
`planning` makes jobs and sorts out those that are done, and `segmenting` does the rest on
`workers`. `table` joins the store's entries with the decisions and the `study`, `publish` writes
that out, and `rows` gives it to the caller. `longitudinal` measures each person's change.
"""
