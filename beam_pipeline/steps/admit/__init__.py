"""From samples to rows: keep those within --limit, check each, and give it its split."""
