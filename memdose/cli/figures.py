"""Figures as words. What is not known is said to be unknown, and never shown as zero."""

from memdose_distill.usage import Usage


def points(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1f}"


def whole(value: float | None) -> str:
    return "unknown" if value is None else f"{value:,.0f}"


def dollars(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"${value:,.2f}" if value >= 1 or value == 0 else f"${value:.3g}"


def estimate_line(episodes: int, usage: Usage | None) -> str:
    if not episodes:
        return "Every episode is saved already, so this would cost nothing."
    if usage is None:
        return (
            f"{episodes:,} episodes to run. Their size is unknown until a few have run and "
            "reported their tokens: try --limit 1 first."
        )
    cost = "an unknown cost (set --price)" if usage.cost is None else dollars(usage.cost)
    return f"{episodes:,} episodes to run: roughly {usage.tokens:,} tokens, at {cost}."


def estimate_fields(episodes: int, usage: Usage | None) -> dict[str, float | None]:
    tokens, cost = (usage.tokens, usage.cost) if usage else (None, None)
    return {"episodes": episodes, "tokens": tokens, "cost": cost}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
