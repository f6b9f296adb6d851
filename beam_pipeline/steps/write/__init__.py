"""Bring each row to its shard, and keep or write that shard."""
