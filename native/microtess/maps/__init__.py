"""Height maps and their places: elevation formats, the Earth, UDIM names and projections."""
