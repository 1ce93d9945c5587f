"""The agents that memdose runs itself: one writes Python, and one calls tools."""
