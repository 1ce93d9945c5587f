"""A run as a briefing, from which another agent can go on."""
