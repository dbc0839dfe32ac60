"""What games need of a result: levels of detail, and normal maps."""
