# FORWARDER
from memdose_eval.experiments.learn import check_minable as check_minable
from memdose_eval.experiments.learn import ending as ending
from memdose_eval.experiments.learn import learn as learn
from memdose_eval.experiments.learn import most_trial_episodes as most_trial_episodes
