# FORWARDER
from distill.session.handoff import briefing_for as briefing_for
