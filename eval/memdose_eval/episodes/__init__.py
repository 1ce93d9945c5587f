"""Episodes, which are the runs that memdose launches: their protocol, their runner and scores."""
