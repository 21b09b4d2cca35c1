"""The file store: a folder or a bucket, and what keeps it in step with the database."""
