# FORWARDER
from distill.llm.budget import cost_at_price as cost_at_price
from distill.llm.budget import cost_from_table as cost_as_listed
from distill.llm.models import ModelInfo as Listing
from distill.llm.models import load_litellm as load_litellm
from distill.llm.models import look_up_model as look_up
