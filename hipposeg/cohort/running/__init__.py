"""From jobs to masks: keep what is finished, segment the rest, and store each outcome."""
