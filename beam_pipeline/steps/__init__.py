"""The build without Beam. `transforms/` maps these steps over a pipeline."""
