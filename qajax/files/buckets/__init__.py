"""Keeps files in Cloud Storage and S3 buckets."""
