"""The one reader of message dialects. Mining reads logs with it, and checks read live requests."""
