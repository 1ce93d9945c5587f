# FORWARDER
# ruff: noqa
from memdose_eval.episodes.jobs import Job as Job
from memdose_eval.episodes.protocol import Environment as Environment
from memdose_eval.episodes.protocol import Attempt as Attempt
from memdose_eval.episodes.protocol import EpisodeError as EpisodeError
from memdose_eval.episodes.protocol import episode_keys as episode_keys
