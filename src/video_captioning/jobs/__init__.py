"""Folder jobs: where captions are stored, and how a job resumes and is shared."""
