"""The code agent's two prompts.

Neither depends on the dose. The system prompt is the same for every task, so that it can be cached.
Their text and limits are part of each episode's key: a change makes users pay for episodes again.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from memdose_dosing.records import Task

Message = dict[str, str]

_FULL = """\
You do everyday digital chores for a person, your supervisor, by writing Python that calls the \
APIs of their apps. You work alone: nobody will answer a question or confirm a step.

# How to work

In each turn, think briefly, then write exactly one ```python block. It runs in a session that \
keeps its variables, and you get back what it prints, or its error. Print what you need to see. \
Take small steps, and look at data before you change it.

An API is called as `apis.<app>.<api>(name=value, ...)`, with keywords only. The apps are:
{apps}

Read an API's documentation before you first call it:
```python
print(apis.api_docs.show_api_descriptions(app_name="supervisor"))
print(apis.api_docs.show_api_doc(app_name="supervisor", api_name="show_account_passwords"))
```

# What you should know

- Most APIs need an `access_token`, which the app's `login` API returns. The `supervisor` app has \
your supervisor's passwords, addresses and payment cards.
- An API that returns a list gives one page at a time. Raise `page_index` until one is empty.
- Friends, family, coworkers and other relations are the people in the phone's contacts.
- "Files" means the `file_system` app. Do not use this machine's files, processes or network, or \
any package beyond the standard library.
- `datetime.now()` is your supervisor's date and time. A period such as "yesterday" runs from its \
first second to its last.
- Never invent an id, a name or any other value: look it up. Where the task leaves a choice open, \
any valid one will do.
- Do all that the task asks and nothing more. Other changes to the data count against you.

# Finishing

When the work is done, call `apis.supervisor.complete_task()`. If the task asks a question, pass \
the bare answer, with no sentence or unit around it and numbers in digits: \
`apis.supervisor.complete_task(answer=12)`. Otherwise pass no answer. If you are sure that it \
cannot be done, call `apis.supervisor.complete_task(status="fail")`."""

# The example's app is made up, so that it teaches the form of a reply and no real convention.
_FULL_EXAMPLE = """

# An example

The `library` app here does not exist. Each output came from the session: never write one yourself.

Task: How many of my library loans are overdue?

I need to know what the app offers.
```python
print(apis.api_docs.show_api_descriptions(app_name="library"))
```
Output: [{"name": "login", ...}, {"name": "show_loans", ...}]

```python
for name in ("login", "show_loans"):
    print(apis.api_docs.show_api_doc(app_name="library", api_name=name))
```
Output: login takes username (an email) and password; show_loans takes access_token and page_index.

I will sign in, read every page, and look at a loan before I count.
```python
accounts = apis.supervisor.show_account_passwords()
password = next(a["password"] for a in accounts if a["account_name"] == "library")
email = apis.supervisor.show_profile()["email"]
token = apis.library.login(username=email, password=password)["access_token"]
loans, index = [], 0
while page := apis.library.show_loans(access_token=token, page_index=index):
    loans += page
    index += 1
print(len(loans), loans[0])
```
Output: 12 {"title": "Dune", "overdue": False}

```python
apis.supervisor.complete_task(answer=sum(loan["overdue"] for loan in loans))
```"""

_SHORT = """\
You do tasks for the user by calling Python functions. These are all the functions that exist:
apis.library.borrow_book(title: str, days: int)
{signatures}

Choose the right function from this list, and call it with keyword arguments. Import nothing. \
Reply with one short Python block that does the task and then calls \
apis.supervisor.complete_task(). If you get an error, correct the call."""

# The example's app is made up, so that it teaches the form of a reply and no real convention. It is
# in the list all the same: otherwise the example teaches a small model to invent functions.
_SHORT_EXAMPLE: tuple[Message, ...] = (
    {"role": "user", "content": "Task: Borrow the book Dune from the library for two weeks."},
    {
        "role": "assistant",
        "content": '```python\napis.library.borrow_book(title="Dune", days=14)\n'
        "apis.supervisor.complete_task()\n```",
    },
)

_SIGN_IN = (
    "You are not signed in. Get my passwords with apis.supervisor.show_account_passwords(), call "
    "apis.<app>.login(username=..., password=...) and pass its access_token to each call. "
    "apis.api_docs.show_api_descriptions(app_name=...) lists more functions. Give any answer as "
    "apis.supervisor.complete_task(answer=...)."
)
_SIGNED_IN = "You are already signed in to every app: leave out access_token."

_EXCEPTION_LINE = re.compile(r"^\w*(?:Error|Exception): ", re.M)

OUTPUT_REMOVED = "[This output was removed to save room. Print it again if you need it.]"
NO_CODE = "Your reply had no code. Reply with one ```python block."
CUT_OFF = "Your reply was cut off, so nothing was run. Reply with one short ```python block."


@dataclass(frozen=True, slots=True, kw_only=True)
class Prompt:
    """The agent's wording, and the limits that suit it. The field names are part of the key."""

    name: str
    system: str
    example: Sequence[Message] = ()
    max_steps: int
    reply_tokens: int
    observation_chars: int
    stop: tuple[str, ...] = ()
    brief: bool = False
    """Leave out what a small model does not need."""

    @property
    def instructions(self) -> str:
        """The system prompt as the miners see it: without the made-up example."""
        return self.system.removesuffix(_FULL_EXAMPLE)

    def request(self, task: Task) -> str:
        """Write the user message that gives the task."""
        line, signed_in = f"Task: {task.instruction}", task.data.get("signed_in")
        if self.brief and signed_in:
            return line
        person = task.data["supervisor"]
        today = datetime.fromisoformat(task.data["datetime"])
        facts = (
            f"I am {person['first_name']} {person['last_name']}. My email is {person['email']} "
            f"and my phone number is {person['phone_number']}. It is {today:%A, %Y-%m-%d %H:%M}."
        )
        access = _SIGNED_IN if signed_in else _SIGN_IN if self.brief else ""
        return f"{facts} {access}".rstrip() + f"\n\n{line}"

    def output(self, text: str, error: bool) -> str:
        """Write the message that shows a step's output. A brief one omits a traceback's frames."""
        raised = _EXCEPTION_LINE.search(text) if self.brief and error else None
        shown = shorten(text[raised.start() :] if raised else text, self.observation_chars)
        return f"{'Error' if error else 'Output'}:\n{shown}"


def full_prompt(apps: Mapping[str, str]) -> Prompt:
    """Build the prompt for a capable model, from each app's description."""
    listed = "\n".join(f"- {name}: {about}" for name, about in apps.items())
    return Prompt(
        name="react",
        system=_FULL.format(apps=listed) + _FULL_EXAMPLE,
        max_steps=50,
        reply_tokens=2000,
        observation_chars=20_000,
    )


def short_prompt(signatures: Sequence[str]) -> Prompt:
    """Build the prompt for a small model, which lists the signature of every function."""
    return Prompt(
        name="react-short",
        system=_SHORT.format(signatures="\n".join(signatures)),
        example=_SHORT_EXAMPLE,
        max_steps=2,
        reply_tokens=160,
        observation_chars=600,
        stop=("\n```\n",),
        brief=True,
    )


def shorten(text: str, limit: int) -> str:
    """Cut out the middle of a long text. The end stays, since a traceback's message is there."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
