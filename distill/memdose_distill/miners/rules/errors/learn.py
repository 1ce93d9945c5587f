"""All that a log's errors teach. Each kind of rule gets the failures that the last ones left."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from memdose_distill.miners.rules.check import check
from memdose_distill.miners.rules.errors.changes import across_changes
from memdose_distill.miners.rules.errors.cures import cure_of, joined
from memdose_distill.miners.rules.errors.finding import Finding
from memdose_distill.miners.rules.errors.findings import findings_of
from memdose_distill.miners.rules.errors.invented import invented
from memdose_distill.miners.rules.errors.repeats import doubled, futile, wasted
from memdose_distill.miners.rules.errors.requirements import requirements_of
from memdose_distill.miners.rules.errors.survey import Case, Survey, grouped
from memdose_distill.miners.rules.errors.wording import advice_of
from memdose_distill.miners.rules.learned import Learned
from memdose_distill.miners.rules.log.log import Log


def from_errors(log: Log) -> list[Learned]:
    survey = Survey(log)
    learned: list[Learned] = []
    findings: list[Finding] = []
    left: list[Case] = []
    for name in survey.failing:
        found, cases = findings_of(name, survey)
        # Between two projects a tool differs, and has not changed.
        changed = across_changes(name, log, _about_arguments) if len(log.projects) == 1 else []
        keys, errors = {c.key[:3] for c in changed}, {e for c in changed for e in c.advice.errors}
        learned += changed
        findings += [finding for finding in found if finding.key not in keys]
        left += [case for case in cases if case.fault.template not in errors]
    learned += _worded(findings, survey)
    by_error = defaultdict(list)
    for case in left:
        if case.fault.template not in survey.outages:
            by_error[case.use.tool, case.fault.template].append(case)
    uncured, cures = [], []
    for cases in by_error.values():
        curable = cases[0].fault.kind != "no_tool" or cases[0].use.form == "shell"
        if curable and (cure := cure_of(cases, log)):
            cures.append(cure)
        else:
            uncured += grouped(cases)
    required = list(requirements_of(uncured, log))
    told = {error for rule in required for error in rule.advice.errors}
    repeats = (futile(cases, log) for cases in uncured if cases[0].fault.template not in told)
    learned += [*joined(cures, log), *required, *invented(uncured, log), *filter(None, repeats)]
    return [*learned, *wasted(log), *doubled(log)]


def _about_arguments(log: Log, name: str) -> list[Learned]:
    survey = Survey(log)
    findings = findings_of(name, survey)[0] if name in survey.failing else []
    return list(_worded([f for f in findings if f.key[0] == "argument"], survey))


def _worded(findings: Sequence[Finding], survey: Survey) -> Iterator[Learned]:
    """All that is known about one argument of one tool is one rule."""
    by_key = defaultdict(list)
    for finding in findings:
        by_key[finding.key].append(finding)
    for key, rules in by_key.items():
        record = check(rules, survey.log)
        if record.lapsed and len(survey.log.projects) > 1:
            continue  # it may well hold still, in a project that has not been worked on since
        if advice := advice_of(rules, survey):
            later = f"{record.counts.broke_worked} later scenarios broke it, and their calls worked"
            yield Learned(key, rules, record, advice, superseded=later if record.lapsed else "")
