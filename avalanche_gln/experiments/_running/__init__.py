"""Running: building the data, planning the jobs, carrying them out and keeping their results."""
