"""Static files for agents that cannot call memdose. A format is a function and a table row."""
