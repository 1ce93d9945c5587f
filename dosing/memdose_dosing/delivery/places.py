# FORWARDER
from memdose_dosing.messages import MessageSlot as Place
from memdose_dosing.messages import message_slots as places
from memdose_dosing.messages import block_text as block_text
from memdose_dosing.messages import is_result as is_result
from memdose_dosing.messages import Role as Role
from memdose_dosing.messages import Form as Form
