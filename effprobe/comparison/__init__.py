"""What to compare: the models with their inputs and scores, laid out in groups."""
