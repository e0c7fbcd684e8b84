"""The arrays that every part of a model passes around, and reading them from what users give."""
