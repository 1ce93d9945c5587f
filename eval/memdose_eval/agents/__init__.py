"""The ReAct code agent that memdose runs on AppWorld."""
