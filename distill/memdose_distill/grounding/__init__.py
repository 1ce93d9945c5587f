"""Grounding: code confirms that a lesson comes from its runs, leaks nothing, and is safe to show.

ground      all of the tests in order, and the search for names that the runs never show
leaks       finds one task's own values and answers in a lesson
injection   finds signs of prompt injection
toolbox     the tools, arguments and values that are the same in all of an agent's tasks
settings    every threshold of this package
"""
