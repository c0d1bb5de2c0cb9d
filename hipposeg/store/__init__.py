"""The only code that writes what users keep: masks and their edits, records, decisions and tables.

`owned` has the one rule that every write follows. In a cohort's folder, `records` remember what was
drawn, `masks` changes a scan's files, and `entries` checks each record against the mask on the
disk. `migrations` alone knows the formats that earlier releases wrote.
"""
