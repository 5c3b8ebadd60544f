"""The gate before deployment, put together from the other verbs' parts."""
