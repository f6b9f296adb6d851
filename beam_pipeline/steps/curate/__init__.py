"""Apply --corrections, --class-map, --where and --max-per-class to samples, before any image is looked at."""
