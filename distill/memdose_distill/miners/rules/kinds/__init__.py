"""The kinds of rule, one a file. `rule.Rule` says how to add one."""

from memdose_distill.miners.rules.kinds.argument import ArgumentRule
from memdose_distill.miners.rules.kinds.call_first import CallFirstRule
from memdose_distill.miners.rules.kinds.convention import ConventionRule
from memdose_distill.miners.rules.kinds.converted_value import ConvertedValueRule
from memdose_distill.miners.rules.kinds.extra_argument import ExtraArgumentRule
from memdose_distill.miners.rules.kinds.failed_repeat import FailedRepeatRule
from memdose_distill.miners.rules.kinds.forgotten_tool import ForgottenToolRule
from memdose_distill.miners.rules.kinds.keywords import KeywordsRule
from memdose_distill.miners.rules.kinds.padded_text import PaddedTextRule
from memdose_distill.miners.rules.kinds.procedure import ProcedureRule
from memdose_distill.miners.rules.kinds.recovery import RecoveryRule
from memdose_distill.miners.rules.kinds.refused_state import RefusedStateRule
from memdose_distill.miners.rules.kinds.repeated_change import RepeatedChangeRule
from memdose_distill.miners.rules.kinds.repeated_look_up import RepeatedLookUpRule
from memdose_distill.miners.rules.kinds.requirement import RequirementRule
from memdose_distill.miners.rules.kinds.several_blocks import SeveralBlocksRule
from memdose_distill.miners.rules.kinds.unconverted_number import UnconvertedNumberRule
from memdose_distill.miners.rules.kinds.unfinished_turn import UnfinishedTurnRule
from memdose_distill.miners.rules.kinds.unknown_tool import UnknownToolRule
from memdose_distill.miners.rules.kinds.value_source import ValueSourceRule
from memdose_distill.miners.rules.rule import Rule

KINDS: tuple[type[Rule], ...] = (
    # Where values come from
    ConvertedValueRule,
    ValueSourceRule,
    # What errors show, from the most exact advice to the least
    ArgumentRule,
    KeywordsRule,
    CallFirstRule,
    RecoveryRule,
    RefusedStateRule,
    UnknownToolRule,
    RequirementRule,
    FailedRepeatRule,
    # How the agent works
    RepeatedLookUpRule,
    RepeatedChangeRule,
    UnfinishedTurnRule,
    SeveralBlocksRule,
    # What outcomes and expected calls show
    ForgottenToolRule,
    ProcedureRule,
    UnconvertedNumberRule,
    ExtraArgumentRule,
    PaddedTextRule,
    ConventionRule,
)
"""Where two kinds advise on the same topic, the earlier one is kept."""
