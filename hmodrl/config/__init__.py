"""From checked settings to a hierarchy."""
