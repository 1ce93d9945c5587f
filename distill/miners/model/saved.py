# FORWARDER
from distill.miners.llm.mine import SavedProgram as Saved
from distill.miners.llm.mine import load_program as program_for
from distill.miners.llm.mine import read_program as read_program
