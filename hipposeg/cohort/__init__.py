"""Many scans in one folder. `cohort.Cohort` is the way in.

`choices` settles a call's options, `planning` makes jobs and sorts out those that are done, and
`segmenting` does the rest on `workers`. `table` joins the store's entries with the decisions and
the `study`, and `publish` writes that out. `longitudinal` measures each person's change.
"""
