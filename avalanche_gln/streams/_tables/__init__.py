"""From a table of numbers, categories and text to rows of features."""
