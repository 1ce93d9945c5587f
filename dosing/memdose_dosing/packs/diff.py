# FORWARDER
from memdose_dosing.pack_file import Change as Change
from memdose_dosing.pack_file import diff_packs as diff_packs
from memdose_dosing.pack_file import diff_guidelines as diff_guidelines
from memdose_dosing.pack_file import diff_prescriptions as diff_prescriptions
from memdose_dosing.pack_file import describe_changes as describe_changes
