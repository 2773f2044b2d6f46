"""Models without layouts, to compare module networks with. Their defaults are the published sizes."""
