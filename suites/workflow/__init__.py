"""A team's own workflow, described in a YAML file."""
