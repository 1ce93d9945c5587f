"""A job for the tests of a user's own agent."""

from dosing.guideline import Guideline
from dosing.render import render
from dosing.task import Task
from memdose_eval.episodes.environment import Job

LINE = {"id": 7, "instruction": "Refund order 12 ☕", "mine": {"expect": [1]}}
ADVICE = "Give amounts in cents, never in dollars."


def job(dose="full", trial=0, line=LINE):
    shown = [] if dose == "none" else [Guideline(id="g1", text=ADVICE)]
    task = Task(str(line["id"]), instruction=line["instruction"], data=line)
    return Job(task, render(shown, [], dose), trial)
