"""Start a build on a runner, and wait for it."""
