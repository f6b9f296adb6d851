"""From descriptions to samples. Nothing here chooses between readings: a row that does not fit is a reject."""
