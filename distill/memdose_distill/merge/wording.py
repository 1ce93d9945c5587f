# FORWARDER
from memdose_distill.merge.merge_text import doubted_lessons as doubted
from memdose_distill.merge.merge_text import usable_lessons as sound
from memdose_distill.merge.merge_text import wording_of as wording_of
from memdose_distill.merge.records import doubt_id as doubt_id
