"""The experiments behind `clipdebias bench`."""
