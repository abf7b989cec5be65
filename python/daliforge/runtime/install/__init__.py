"""Install the variant that fits a machine, together with its DALI."""
