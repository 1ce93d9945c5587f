"""Build the practice set's API docs, databases and task specs from a plan in JSON."""

import json
import os
import sys
from datetime import datetime, timedelta
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Any

ACCOUNTS = (
    *("amazon", "file_system", "gmail", "phone", "simple_note"),
    *("splitwise", "spotify", "todoist", "venmo"),
)


def main() -> None:
    from appworld.apps import APP_TO_DESCRIPTION, get_all_apps
    from appworld.collections.models import ModelCollection
    from appworld.common.constants import DB_VERSION
    from appworld.common.utils import freeze_time

    plan = json.loads(Path(sys.argv[1]).read_bytes())
    world = plan["world"]
    data = Path(os.environ["APPWORLD_ROOT"], "data")
    now = datetime.fromisoformat(world["now"])
    docs = write_docs(data / "api_docs" / "standard")
    write(data / "apps.json", APP_TO_DESCRIPTION)
    with freeze_time(now):
        models = ModelCollection.load(
            to_db_home_path=":memory:base", load_apps=list(get_all_apps()), create_db=True
        )
        for doc in docs:
            models.api_docs.ApiDoc.create_save(app_name_=doc.pop("app_name"), **doc)
        supervisors = populate(models, world, now)
        models.save(db_home_path=str(data / "base_dbs"), format="full")
        for task in plan["tasks"]:
            folder, person = data / "tasks" / task["id"], supervisors[task["split"]]
            write_task_dbs(folder / "dbs", task, person, data / "base_dbs")
            specs = {"instruction": task["instruction"], "supervisor": person}
            write(
                folder / "specs.json", specs | {"datetime": world["now"], "db_version": DB_VERSION}
            )


def write(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1) + "\n")


def write_docs(folder: Path) -> list[dict[str, Any]]:
    from appworld.api_docs import prepare_api_docs
    from appworld.apps import get_all_apps
    from appworld.common.constants import CANARY_STRING

    every = []
    for app in get_all_apps(skip_admin=True):
        docs = prepare_api_docs(app, include_private_apis=False)
        marked = {doc["api_name"]: doc | {"canary_string": CANARY_STRING} for doc in docs}
        write(folder / f"{app}.json", marked)
        every += [dict(doc) for doc in docs]
    return every


def details(name: str, phone_number: str) -> dict[str, str]:
    first, last = name.split()
    email = f"{first}.{last}@example.com".lower()
    return {"first_name": first, "last_name": last, "email": email, "phone_number": phone_number}


def password(person: dict[str, str], app: str) -> str:
    return sha256(f"{person['email']} {app}".encode()).hexdigest()[:8]


def populate(models: Any, world: dict[str, Any], now: datetime) -> dict[str, dict[str, str]]:
    """Add everyone's accounts and belongings. Returns the supervisor of each split."""
    # The stranger comes first, so that a guessed id of 1 is wrong in every split alike.
    stranger = world["stranger"]
    add_belongings(models, stranger, add_person(models, details(*stranger["owner"])), {}, now)
    supervisors = {}
    for split, home in world["homes"].items():
        supervisors[split] = details(*home["owner"])
        owner = add_person(models, supervisors[split])
        ids = {}
        for name, number, relationship in home["contacts"]:
            contact = details(name, number)
            ids[name] = add_person(models, contact)
            models.phone.Contact.create_save(user_id=owner, relationships=[relationship], **contact)
        for name, number in home["others"]:
            add_person(models, details(name, number))
        add_belongings(models, home, owner, ids, now)
    return supervisors


def add_person(models: Any, person: dict[str, str]) -> int:
    """Open an account in every app. The person's id is the same in all of them."""
    user_id: int = models.admin.MainUser.create_save(birthday="1990-01-01", **person).id
    for app in ACCOUNTS:
        user = models[app].User
        row = person | {"password": password(person, app), "verified": True, "venmo_balance": 500}
        saved = user.create_save(**{key: row[key] for key in row if key in user.__fields__})
        assert saved.id == user_id
    return user_id


def add_belongings(
    models: Any, home: dict[str, Any], owner: int, ids: dict[str, int], now: datetime
) -> None:
    for alarm in home["alarms"]:
        settings = {"enabled": True, "snooze_minutes": 15, "vibration": True} | alarm
        models.phone.Alarm.create_save(user_id=owner, **settings)
    for age, (title, content, tags) in enumerate(home["notes"], 1):
        written = now - timedelta(days=age)
        note = {"title": title, "content": content, "tags": tags, "pinned": False}
        models.simple_note.Note.create_save(
            user_id=owner, created_at=written, updated_at=written, **note
        )
    for name in ["Inbox", *home["projects"]]:
        project = models.todoist.Project.create_save(
            user_id=owner, name=name, is_inbox=name == "Inbox"
        )
        models.todoist.ProjectCollaboratorLink.create_save(project_id=project.id, user_id=owner)
    models.spotify.MusicPlayer.create_save(user_id=owner, volume=3)
    add_files(models.file_system, owner, home["files"])
    for way in ("paid", "was_paid"):
        for order, (name, amounts) in enumerate(home.get(way, {}).items()):
            sender, receiver = (owner, ids[name]) if way == "paid" else (ids[name], owner)
            for week, amount in enumerate(amounts, 1):
                at = now - timedelta(weeks=week, days=order, hours=way == "paid")
                models.venmo.Transaction.create_save(
                    sender_id=sender, receiver_id=receiver, amount=amount, created_at=at
                )


def add_files(app: Any, owner: int, files: list[str]) -> None:
    home = PurePosixPath(app.User.by_id(owner).home_directory_path)
    paths = [home / name for name in files]
    for folder in sorted({parent for path in paths for parent in path.parents}):
        app.Directory.create_save(user_id=owner, path=f"{folder}/".replace("//", "/"))
    for path in paths:
        app.File.create_save(user_id=owner, path=str(path), content=f"Saved as {path.name}.")


def write_task_dbs(folder: Path, task: dict[str, str], person: dict[str, str], base: Path) -> None:
    """A task's databases are changes to the base: here, who asks and what they ask."""
    from appworld.apps import get_all_apps
    from appworld.collections.models import ModelCollection

    only = {"skip_mandatory_apps": True}
    models = ModelCollection.load(
        to_db_home_path=":memory:task",
        from_db_home_path=str(base),
        load_apps=["supervisor"],
        **only,
    )
    app = models.supervisor
    supervisor = app.Supervisor.create_save(birthday="1990-01-01", **person).id
    app.Task.create_save(supervisor_id=supervisor, instruction=task["instruction"])
    for name in ACCOUNTS:
        app.AccountPassword.create_save(
            supervisor_id=supervisor, account_name=name, password=password(person, name)
        )
    models.save(db_home_path=str(folder), format="changes", **only)
    models.close()
    for name in get_all_apps():
        (folder / f"{name}.jsonl").touch()


if __name__ == "__main__":
    main()
