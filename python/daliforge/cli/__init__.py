"""Arguments, progress and exit codes. Only this package prints or exits."""
