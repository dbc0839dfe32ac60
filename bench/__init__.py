"""Speed and size, each beside its peers in the same run: `python build.py bench [NAME...]`."""
