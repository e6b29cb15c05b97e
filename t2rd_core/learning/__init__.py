"""The learners, their networks and the hooks that methods override."""
