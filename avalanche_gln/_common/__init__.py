"""Small helpers that every subpackage may use."""
