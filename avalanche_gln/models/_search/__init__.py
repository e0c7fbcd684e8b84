"""Which stored rows are nearest to a context, and on which side of them it lies."""
