# FORWARDER
from distill.miners.llm.mine import estimate_mining as estimate_mining
from distill.miners.llm.mine import mine_with_model as mine_with_model
from distill.miners.llm.mine import teacher_context as briefing_for
