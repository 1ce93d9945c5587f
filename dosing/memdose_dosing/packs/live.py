# FORWARDER
from memdose_dosing.serving import PackFile as PackFile
from memdose_dosing.serving import ConversationPacks as Pins
from memdose_dosing.serving import FollowedPack as FollowedPack
from memdose_dosing.serving import load_pack as load_pack
