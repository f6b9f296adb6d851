"""From a survey of all rows to the features, the classes and the shards."""
