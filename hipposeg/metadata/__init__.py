"""Who was scanned, when, and on what: from paths, headers, sidecars and the study's own tables.

`account.py` is the way in. The table, norms, change and the pages all take their facts from it.
"""
