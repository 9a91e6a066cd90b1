"""The folders of runs, searches and studies, and their formats."""
