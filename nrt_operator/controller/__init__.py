"""The controller: flags invalid and stale objects, collects orphans and wakes the scheduler."""
