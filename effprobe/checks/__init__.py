"""The one comparison of answers: what each output is, and whether two models agree on it."""
