"""An operator project's configuration: settings, pins, vendors, variants and the lock."""
