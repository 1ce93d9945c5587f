"""The people miner: the rules and corrections that an owner gives their agent."""
