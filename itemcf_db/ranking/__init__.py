"""Lists, scores and rating predictions from a built model, by the index in memory or by SQL."""
