# FORWARDER
from memdose_distill.grounding.injection import addresses_the_agent as addresses_the_agent
from memdose_distill.grounding.injection import suspicion as suspicion
