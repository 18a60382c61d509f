"""The three jobs: shrink, verify and inspect. Each is one straight flow, for any format."""
