"""The parts that learn from the regions that a gating picks."""
