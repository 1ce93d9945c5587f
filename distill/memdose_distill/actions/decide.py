"""What a person, or a measurement, decides about a guideline. Each decision is a version."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from memdose_distill.library.ids import resolve
from memdose_distill.library.store import Store
from memdose_distill.merge.book import Book
from memdose_distill.merge.deriving import derive
from memdose_distill.merge.entry import Entry, Wording
from memdose_distill.merge.placing import ID_LENGTH, link_again
from memdose_distill.merge.standing import standings
from memdose_distill.merge.wording import doubt_id, doubted, sound, wording_of
from memdose_dosing.digest import digest
from memdose_dosing.errors import InputError
from memdose_dosing.guideline import Guideline
from memdose_dosing.models import same_model


def add(store: Store, text: str, when: str = "", pinned: bool = False) -> Guideline:
    """A person's own guideline. One that the library has in these words becomes theirs."""
    words = Wording(text.strip(), when.strip())
    id = digest("added", words.text, words.when, length=ID_LENGTH)

    def work(book: Book) -> str:
        nonlocal id
        live = (entry for entry in book.entries.values() if not entry.merged_into)
        id = next((entry.id for entry in live if wording_of(book, entry) == words), id)
        while id in book.entries and wording_of(book, book.entries[id]) != words:  # edited since
            id = digest(id, length=ID_LENGTH)
        entry = book.entries.get(id, Entry(id=id, judged=True))
        book.entries[id] = replace(entry, resembles="", merged_into="")
        _set(
            book, id, edit=words, retired=False, lost_to="", pinned=pinned or entry.decision.pinned
        )
        link_again(book, id)
        derive(book)
        return f"add {id}"

    guideline = store.change(work).entries[id].guideline
    assert guideline
    return guideline


def edit(
    store: Store,
    id: str,
    text: str | None = None,
    when: str | None = None,
    private: bool | None = None,
) -> Guideline:
    """Changes what is given, and leaves the rest."""
    if text is not None and not text.strip():
        raise InputError("A guideline's text cannot be empty. To withdraw it, retire it.")

    def act(book: Book, entry: Entry) -> str:
        causes = []
        old = wording_of(book, entry)
        new = Wording((text or old.text).strip(), (old.when if when is None else when).strip())
        if text is not None or new != old:
            # A gain was measured on the old words, and says nothing about others.
            credit = entry.decision.validated_for if new == old else ()
            _set(book, entry.id, edit=new, validated_for=credit)
            book.entries[entry.id] = replace(book.entries[entry.id], resembles="")
            link_again(book, entry.id)
            causes.append(f"edit {entry.id}")
        if private is not None:
            _set(book, entry.id, private=private)
            causes.append(f"make {entry.id} {'private' if private else 'public'}")
        return "; ".join(causes)

    return _decide(store, id, act)


def revert_edit(store: Store, id: str) -> Guideline:
    def act(book: Book, entry: Entry) -> str:
        if not entry.lessons:
            raise InputError(f"{entry.id} has no lessons left to take words from. Retire it.")
        if entry.decision.edit:
            _set(book, entry.id, edit=None, validated_for=())
            link_again(book, entry.id)
        return f"undo the edit of {entry.id}"

    return _decide(store, id, act)


def pin(store: Store, id: str, pinned: bool = True) -> Guideline:
    """Pinning also approves the guideline."""

    def act(book: Book, entry: Entry) -> str:
        if pinned:
            _check_deliverable(book, entry)
            _dismiss_doubts(book, entry)
            _set(book, entry.id, lost_to="")
        _set(book, entry.id, pinned=pinned)
        return f"{'pin' if pinned else 'unpin'} {entry.id}"

    return _decide(store, id, act)


def retire(store: Store, id: str, retired: bool = True, reason: str = "") -> Guideline:
    def act(book: Book, entry: Entry) -> str:
        if not (retired or entry.lessons or entry.decision.edit):
            raise InputError(f"{entry.id} cannot come back: its runs were forgotten.")
        _set(book, entry.id, retired=retired, pinned=entry.decision.pinned and not retired)
        cause = f"{'retire' if retired else 'restore'} {entry.id}"
        return f"{cause}: {reason}" if reason else cause

    return _decide(store, id, act)


def approve(store: Store, id: str) -> Guideline:
    """Dismisses the doubts about it or, if there are none, has it supersede its rivals."""

    def act(book: Book, entry: Entry) -> str:
        _check_deliverable(book, entry)
        standing = standings(book)[entry.id]
        if standing.held:
            _dismiss_doubts(book, entry)
            return f"approve {entry.id}"
        winners = [entry.decision.lost_to] if entry.decision.lost_to else []
        rivals = standing.disputed_by + standing.beaten_by + winners
        _set(book, entry.id, lost_to="")
        for rival in rivals:
            _set(book, rival, lost_to=entry.id, pinned=False)
        return f"prefer {entry.id} to {', '.join(rivals)}"

    return _decide(store, id, act)


def keep_both(store: Store, id: str) -> Guideline:
    """Says that it and its rivals do not really conflict."""

    def act(book: Book, entry: Entry) -> str:
        rivals = entry.guideline.conflicts if entry.guideline else ()
        if not rivals:
            raise InputError(f"{entry.id} is in no conflict. `memdose review` lists them.")
        for rival in rivals:
            for one, other in ((entry.id, rival), (rival, entry.id)):
                decision = book.entries[one].decision
                lost_to = "" if decision.lost_to == other else decision.lost_to
                _set(book, one, tolerates=(*decision.tolerates, other), lost_to=lost_to)
        return f"keep {entry.id} beside {', '.join(rivals)}"

    return _decide(store, id, act)


def record_credit(
    store: Store, model: str, validated: Iterable[str] = (), harmful: Iterable[str] = ()
) -> None:
    """Records which guidelines were measured to help `model`, and which to harm it."""
    helps, harms = set(validated), set(harmful)

    def listed(models: tuple[str, ...], wanted: bool) -> tuple[str, ...]:
        others = [name for name in models if not same_model(name, model)]
        return tuple(sorted([*others, model] if wanted else others))

    def work(book: Book) -> str:
        for given in helps | harms:
            id = resolve(given, book.entries)
            decision = book.entries[id].decision
            _set(
                book,
                id,
                validated_for=listed(decision.validated_for, given not in harms),
                withheld_from=listed(decision.withheld_from, given in harms),
            )
        derive(book)
        return f"credit for {model}: {len(helps - harms)} validated, {len(harms)} harmful"

    store.change(work)


def _decide(store: Store, prefix: str, act: Callable[[Book, Entry], str]) -> Guideline:
    id = prefix

    def work(book: Book) -> str:
        nonlocal id
        id = resolve(prefix, book.entries)
        if target := book.entries[id].merged_into:
            raise InputError(f"{id} was merged into {target}. Decide on that one.")
        cause = act(book, book.entries[id])
        derive(book)
        return cause

    guideline = store.change(work).entries[id].guideline
    assert guideline
    return guideline


def _set(book: Book, id: str, **changes: Any) -> None:
    entry = book.entries[id]
    book.entries[id] = replace(entry, decision=replace(entry.decision, **changes))


def _dismiss_doubts(book: Book, entry: Entry) -> None:
    read = {*entry.decision.approved, *map(doubt_id, doubted(book, entry))}
    book.entries[entry.id] = replace(entry, resembles="")
    _set(book, entry.id, approved=tuple(sorted(read)))


def _check_deliverable(book: Book, entry: Entry) -> None:
    if entry.decision.retired:
        raise InputError(f"{entry.id} is retired. First: memdose retire --undo {entry.id}")
    if not (entry.decision.edit or entry.withdrawn or sound(book, entry) or doubted(book, entry)):
        raise InputError(
            f"Grounding refused {entry.id}, so it is never delivered in these words. "
            f"Put it in your own with: memdose edit {entry.id} --text ..."
        )
