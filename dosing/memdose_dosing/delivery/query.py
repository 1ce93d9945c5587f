"""A user's own words, without what a harness put around them."""

import re

_HARNESS_TAGS = (
    "system[-_]reminder|environment_(?:context|details)|user_instructions|recommended_plugins"
    "|ide_[a-z_]+|local-command-[a-z]+|command-(?:name|message)|task-notification|turn_aborted"
    "|user_info|additional_data|project_layout|git_status"
)
_HARNESS = re.compile(
    rf"<({_HARNESS_TAGS})(?: [^<>\n]*)?>(?:(?!<\1[ >]).)*?</\1>"
    r"|^# AGENTS\.md instructions[^\n]*\s*<INSTRUCTIONS>.*?</INSTRUCTIONS>",  # Codex
    re.S | re.M,
)
# What comes before the task, and what follows it.
_TEMPLATES = (
    ("Consider the following PR description:", "</pr_description>"),  # SWE-agent, mini
    ("<pr_description>", "</pr_description>"),
    ("<issue_description>", "</issue_description>"),  # OpenHands
    ("\nISSUE:\n", "\nINSTRUCTIONS:"),  # older SWE-agent
    ("Please solve this issue:", "\nYou can execute bash commands"),  # mini-swe-agent
    ("\nTask Description:\n", "\nCurrent terminal state:"),  # Terminus
)


def own_words(message: str) -> str:
    bare, removed = _HARNESS.subn("", message)
    return task_within(bare.strip() if removed else message)


def task_within(prompt: str) -> str:
    """The task inside one of the long templates that harnesses wrap it in."""
    for opening, closing in _TEMPLATES:
        task = prompt.partition(opening)[2].rpartition(closing)[0].strip()
        if task:
            return task
    return prompt.removeprefix("New task:\n")  # smolagents
