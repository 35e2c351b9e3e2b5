"""The devices: their processors and work, their batteries, and when they are there."""
