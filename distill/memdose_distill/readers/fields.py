# FORWARDER
from memdose_dosing.dialects.fields import BadRecord as BadRecord
from memdose_dosing.dialects.fields import clean_text as whole
from memdose_dosing.dialects.fields import first as first
from memdose_dosing.dialects.fields import label as label
