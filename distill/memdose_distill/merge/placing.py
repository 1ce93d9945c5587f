# FORWARDER
from memdose_distill.merge.assign import find_conflicts as link_again
from memdose_distill.merge.records import rule_id as rule_id
from memdose_distill.merge.settings import ID_LENGTH as ID_LENGTH
