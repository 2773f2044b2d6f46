"""Models: anything from questions and worlds to answers."""
