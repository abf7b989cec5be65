"""Pipelines for GitHub Actions and GitLab CI."""
