"""Gangs, requests, allocations and the decision. Nothing here does I/O."""
