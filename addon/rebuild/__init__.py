"""The stages, their cache, the scheduler and the handlers."""
