"""A cohort's `report.html`, for those who use its numbers."""
