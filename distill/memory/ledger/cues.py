"""The English grammar that tells what a sentence does. None of it is about any subject.

A sentence that matches nothing here is still kept, as a finding.
"""

import re

from distill.memory.ledger.memo import Kind, Speaker


def _cue(pattern: str) -> re.Pattern[str]:
    """An apostrophe may be curly, or left out unless a word boundary precedes it."""
    return re.compile(pattern.replace("'", "['\u2019]?"), re.IGNORECASE)


OPENER = _cue(
    r"^(?:\W*\b(?:ok(?:ay)?|so|and|but|then|now|well|hmm+|ugh|oh|nah|no(?=,)|yes|yeah|sure|right"
    r"|alright|great|wait|actually|also|please|just|fyi|btw|got it|noted|understood|note(?=:)"
    r"|important|remember(?: that| to)?|one more thing|from now on|going forward|for now"
    r"|on second thoughts?|(?:can|could|would|will) you)\b)*\W*?(?=[\w`\"/~$]|$)"
)
_CHOOSE = (
    r"us(?:e|ing)|go(?:ing)? (?:with|for)|went with|cho(?:ose|se|sen)|pick(?:ed)?|select(?:ed)?"
    r"|decided(?: on| to)?|settled? on|agreed (?:on|to)|opt(?:ed)? for|stick(?:ing)? (?:with|to)"
    r"|adopt(?:ed|ing)?|prefer|standardi[sz]\w+ on|target|keep(?:ing)?|set(?:ting)?(?! up)"
    r"|configured?|make(?! sure)|pin(?:ned)?|put|cap"
)
_ALTER = (
    r"switch(?:ed|ing)?|chang(?:e|ed|ing)|mov(?:e|ed|ing)|migrat(?:e|ed|ing)|replac(?:e|ed|ing)"
    r"|swap(?:ped|ping)?|revert(?:ed|ing)?|renam(?:e|ed|ing)|(?:up|down)grad(?:e|ed|ing)"
    r"|(?:in|de)creas(?:e|ed|ing)|rais(?:e|ed|ing)|lower(?:ed|ing)?|reduc(?:e|ed|ing)"
    r"|bump(?:ed|ing)?|extend(?:ed|ing)?|shorten(?:ed|ing)?|postponed?|rescheduled?"
    r"|(?:go|going|roll|rolling) back|rewrite"
)
_DROP = (
    r"forget(?: about)?|scrap(?:ped|ping)?|scratch|drop(?:ped|ping)?|ditch(?:ed|ing)?|cancel"
    r"|abandon(?:ed|ing)?|stop using|no longer(?: us(?:e|ing))?"
)
_WILL = (
    r"let's|let us|(?:i|we)(?:\b'\bll| will| shall)|(?:i'm|i am|we\b'\bre|we are) going to"
    r"|(?:i|we)(?: want|\b'\bd like)(?: you)?(?: to)?"
)
_DOER = rf"(?:^|\b(?:{_WILL}|i'm|i've|we\b'\bre|we've|(?:i|we)(?: am| are| have| should)?) )"
_ADVERB = r"(?:(?:now|just|also|then|actually|finally|instead) )?"

CHOOSES = _cue(
    rf"{_DOER}{_ADVERB}(?:{_CHOOSE}|{_ALTER}|{_DROP})\b|\bdecision\W{{0,3}}(?::|is\b)"
    r"|\blet's do|^(?:decided|agreed):|\b(?:will|should|shall) (?:now )?use\b|\w it is\W*$"
)
OWNS = _cue(
    r"\b(?:i|we|let's|(?:will|should) (?:use|be)|deci(?:ded|sion)|agreed|cho\w+|going with)\b"
)
A_STEP = _cue(r"\buse (?:\S+ ){1,4}to (?!be\b|store|keep|hold|handle|manage|serve)[a-z]+ ")
"""An agent's "I'll use grep to find it" chooses nothing that lasts."""
INTENDS = _cue(rf"\b(?:{_WILL}|will|shall|should)\b")
CHANGES = _cue(
    rf"{_DOER}{_ADVERB}(?:{_ALTER}|{_DROP})\b|\b(?:instead|rather than|no longer|any ?more"
    r"|actually|after all|on second thought|change of plans?|changed my mind|correction|revised"
    r"|i meant|revers(?:e|ed|ing|al)|overrid(?:e|ing)|supersed\w+"
    r"|(?:earlier|previous) (?:decision|choice)"
    r"|from (?:now|here) on|going forward|back to|make (?:it|that)|(?:is|are|\w\ws) now|new \w+ is"
    r"|(?:has|have|was|were|is|are)(?: been)? (?:moved|changed|pushed|postponed|rescheduled"
    r"|replaced|renamed|raised|lowered|increased|reduced)|(?:moves?d?|changed) to)\b"
    r"|\b(?:i'm|we\b'\bre|i've|we've) \w+(?:ing|ed) (?:\S+ ){1,5}to \W?\d"
    r"|^(?!.*(?:\b'\bll|will|let)).*\bnow\W*$|^\W*update\W{0,2}:|^(?:no|nah|wait)\b[ ,]"
)
REJECTED = _cue(
    r"\b(?:instead of|rather than|in place of|(?<=, )not|(?<=\w )over(?= (?-i:[A-Z])))"
    r" (?P<a>[^,;]+?)(?= for | as |[,;]|$)"
    r"|\bfrom (?P<b>(?:\S+ ){1,3}?)(?=to )"
    r"|\b(?:replac|swap)\w* (?P<c>(?:\S+ ){1,4}?)(?=with |by |for )"
    rf"|(?:{_DOER}(?:{_DROP})|(?:n't|not|never) (?:be )?us(?:e|ing))"
    r" (?P<d>(?:[^ ,;]+ ){0,3}?[^ ,;]+)"
    r"(?= (?:and|for|as|in|because|since) |[,;]|$)"
)
FORBIDS = _cue(
    r"^(?:never|do not|don't|avoid|no (?!problem|worries|thanks|idea|need)\w+)\b"
    r"(?! (?:worry|know|mind))|\b(?:must|should|may|shall)(?: not|n't| never)\b"
    r"|\b(?:you|we) (?:cannot|can't) (?:use|change|touch|add)|\bdon't want\b"
    r"|\b(?:not allowed|forbidden|off.limits|under no circumstances|not to be)\b"
    r"|\bwithout (?:chang|touch|modify|break|add|us)ing\b"
    r"|^leave .* (?:alone|untouched|unchanged|as (?:it )?is)\b"
)
REQUIRES = _cue(
    r"^(?:always|only|ensure|keep .* (?:under|below|above|within))\b|\b(?:must|make sure|be sure"
    r"|ha(?:s|ve) to|needs? to (?:be|stay|remain|work|support)|(?:should|we"
    r"|you) (?:always|only|never)"
    r"|at (?:most|least)|no (?:more|later|longer) than|no exceptions)\b"
    r"|^\W*(?:constraint|requirement|rule)s?\b|\b(?:constraint|requirement|rule)\W{0,2}:"
)
PERMITS = _cue(
    r"\b(?:you|we) (?:can|may)\b(?!'t)|\b(?:free|allowed|ok(?:ay)?|fine) to\b|\bgo ahead\b"
    r"|\b(?:is|are) (?:now )?(?:allowed|fine|ok(?:ay)?)\b|\b(?:lifted|no longer appl)"
)
UNDECIDED = _cue(
    r"\b(?:open (?:question|issue|point)|undecided|unresolved|tbd|to be decided|still open"
    r"|(?:need|have|yet) to (?:decide|pick|choose|figure out|find out|work out)"
    r"|(?:not|n't) (?:yet )?decided"
    r"|(?:not sure|unclear|unsure|don't know)(?: yet)? (?:whether|if|which|how|what|why|who))\b"
)
PROPOSES = _cue(
    r"\b(?:(?<!how )(?:should|shall|could|can) (?:we|i)|(?:we|i"
    r"|you) (?:could|might)(?! be\b| have\b)|what if|how about"
    r"|what about|i(?:'d| would)? (?:suggest|propose|recommend)"
    r"|i(?:\b'\bd| would) (?:go|use|pick)|want me to|like me to|maybe"
    r"|perhaps|(?:one|another) option|alternatively|(?:should"
    r"|let's) consider|considering|thinking of)\b"
)
ASKS_LEAVE = _cue(r"\W*(?:can|could|may) i\b")
NOT_NOW = _cue(
    r"^(?:if|suppose|imagine|unless|in case)\b|\b(?:would|used to|last (?:year|month|week|time)"
    r"|previously|originally|for example|e\.g|some ?day|still (?:says|mentions|shows|lists)"
    r"|(?:old|other|another|legacy) (?:project|team|company|job|system|setup))\b"
)
ADDS = _cue(r"\b(?:also|as well|another|additional(?:ly)?|in addition|a second)\b|\btoo\W*$|^add\b")
AGREES = _cue(
    r"^\W*(?:yes|yep|yeah|sure|ok(?:ay)?|agreed?|approved|fine|go ahead|go for it|lgtm|perfect"
    r"|(?:please |let's )?do (?:it|that)|(?:sounds|looks) (?:good|great|right)|good idea)\b"
    r"(?!.*\b(?:but|not|no|don't)\b)"
)
REFUSES = _cue(r"^\W*(?:no|nope|nah|not (?:now|yet)|don't|let's not|i'd rather not)\b")
EXPLAINS = _cue(r"^\W*(?:it|its|that|this|they|because|since|otherwise|(?:the )?reason|why)\b")
ABOUT = _cue(r"\b(?:as for|for|regarding|about|on|in) ")
ASKS_NEXT = _cue(r"\W*(?:and|now|next|what about|how about)\b")
FOLLOWS = _cue(r"\W*(?:so|therefore|hence|(?:that's|that is|this is) why|for that reason)\b")
CLAUSE_BREAK = _cue(
    r"[,;:]\W? (?:so |and |but )?|\s[-\u2013\u2014]+\s|\u2014| \((?=\w+ \w)"
    r"| (?=(?:because|since|so that|given that|due to|as (?:it|the \w+ (?:is|was)|they|we))\b)"
    r"| so (?=(?:i|we|let)\b)"
)
GIVES_REASON = _cue(r"(?:because|since|so that|given|due to|as|which|it's|it is|that's)\b")

INTRODUCES = frozenset(
    """
    use using with to on in at as by via through into under is are be was pick picked choose
    chose chosen select selected prefer adopt target do that it called named =
    """.split()  # noqa: SIM905
)
"""Words that a value comes after."""
QUANTITIES = frozenset(
    """
    two three four five six seven eight nine ten twelve twenty thirty fifty hundred january
    february march april june july august september october november december monday tuesday
    wednesday thursday friday saturday sunday hourly daily nightly weekly monthly
    """.split()  # noqa: SIM905
)
EMPTY = _cue(
    rf"{_CHOOSE}|{_ALTER}|{_DROP}|let's?|go(?:es|ing)?|went|gets?|got|ok(?:ay)?|yes|no|not|now|new"
    r"|back|instead|actually|rather|decid\w+|decisions?|agreed?|settled?|choices?|final(?:ly)?"
    r"|plans?|mind|thoughts?|updated?|correction|revised|shall|may|never|sure|still|again|stays?"
    r"|used?|uses|every|per|via|through|under|below|over|out|more|longer|anymore|forward|btw|fyi"
    r"|too|called|named|noted|understood|done|good|great|fine|sounds|think"
    r"|will|current(?:ly)?|end(?:ed)?"
)
"""Words that say that something is chosen, and not what."""

_HEADINGS: dict[Kind, re.Pattern[str]] = {
    "question": _cue(r"\b(?:open (?:question|issue|point)s?|undecided)\b"),
    "constraint": _cue(r"\b(?:constraints?|requirements?|rules|restrictions)\b"),
    "decision": _cue(r"\b(?:decisions|decided|agreed)\b"),
}


def kind_headed(heading: str, speaker: Speaker) -> Kind | None:
    """What a short heading makes of the list below it."""
    kinds = (kind for kind in _HEADINGS if kind != "constraint" or speaker == "user")
    short = len(heading.split()) <= 6 and not heading.endswith(".")
    return next((kind for kind in kinds if short and _HEADINGS[kind].search(heading)), None)
