"""Samples in memory, and reading Avalanche data sets quickly, for streams and their consumers."""
