"""Reporting: tables, plots, the report and TensorBoard runs, all drawn from the measurements."""
