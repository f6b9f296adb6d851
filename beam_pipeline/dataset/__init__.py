"""What is on disk: manifests, indexes, the head, and the work of unfinished builds."""
