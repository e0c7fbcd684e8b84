"""What surrounds a learner: settings, standardising, the budget, stepping, sharding and saving."""
