"""The DDPG agent that picks CPU frequencies, and the timing-only twin that it learns on."""
