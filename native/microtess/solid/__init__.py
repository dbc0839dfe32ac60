"""What machined and printed parts need: joints, spared faces and measures."""
