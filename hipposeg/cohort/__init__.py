"""Many scans in one folder.

`planning` makes jobs, and `running` does them on `workers` and stores `records`. `entries` checks
each record against the mask on the disk, `table` adds `decisions` and the `study`, and `publish`
writes the table and the report. `longitudinal` measures change from the entries.
"""
