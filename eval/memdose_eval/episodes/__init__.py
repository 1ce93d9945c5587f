"""The environment protocol, the runner, scores and forecasts."""
