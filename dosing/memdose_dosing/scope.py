"""Which guidelines a scope or a model may be given."""

from memdose_dosing.guideline import Guideline, Scope
from memdose_dosing.models import same_model
from memdose_dosing.projects import holds_in


def in_scope(guideline: Guideline, scope: Scope) -> bool:
    """Whether, for each field that `scope` sets, one of its values taught the guideline."""
    taught = guideline.scope
    return (
        (not scope.agents or any(agent in taught.agents for agent in scope.agents))
        and (not scope.environments or any(e in taught.environments for e in scope.environments))
        and (not scope.models or any(same_model(a, b) for a in scope.models for b in taught.models))
        and (not scope.projects or any(holds_in(guideline, name) for name in scope.projects))
    )


def withheld(guideline: Guideline, model: str | None) -> bool:
    return any(same_model(name, model or "") for name in guideline.withheld_from)
