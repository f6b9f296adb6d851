"""The audit without Beam: measure each stored image, find near copies, and sum up."""
