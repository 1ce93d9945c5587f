"""Every call to a language model. Start with `client.LLMClient`.

client          the client: connection check, retries, outages, cut-off replies
conversation    one episode's calls, with saved replies and prompt caching
dspy_adapter    runs a DSPy program through the client
concurrency     what threads share: the rate limiter and the provider's state
endpoint        one request through litellm, and the kinds of failure
budget          the spending cap and the cost of each call
models          litellm's facts about a model, and the token limits of a reply
messages        requests and replies, and how a response is parsed
local           `local/` models on llama.cpp, with `gguf_convert`
settings        the user's settings, and every threshold of this package
errors          the exceptions that callers handle
"""
