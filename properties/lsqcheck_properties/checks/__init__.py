"""The checks that judge a result of a solver against its contract."""
