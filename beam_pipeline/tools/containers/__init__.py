"""Exports that hold a dataset's records shard for shard: Parquet, WebDataset and ArrayRecord."""
