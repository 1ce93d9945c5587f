"""Mines lessons with a teacher: a language model that reads each task's runs and proposes advice.

mine        the job: one saved, paid result for each task
program     the DSPy program, the call to it, and examples for optimising it
prompt      chooses and writes what the teacher sees of a task
shorten     fits one step's arguments or result into a short line
lessons     turns the teacher's proposals into checked lessons
settings    every threshold of this package
"""
