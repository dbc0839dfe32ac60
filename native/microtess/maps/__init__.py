"""Height maps as files hold them: elevation formats, their places on Earth, and UDIM names."""
