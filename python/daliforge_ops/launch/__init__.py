"""Runs timm's or DeepLearningExamples' scripts, unmodified, on the DALI loaders."""
