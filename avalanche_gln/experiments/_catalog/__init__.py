"""What can be run: the built-in methods and benchmarks, their settings, and users' functions."""
