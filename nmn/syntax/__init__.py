"""Types, layout trees, their text form, grammars and packed arrays. Nothing here needs torch."""
