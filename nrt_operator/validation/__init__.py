"""Is an object sound? `rules.find_faults` says, for any publisher's object. Nothing here does I/O."""
