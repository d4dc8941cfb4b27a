"""Many settings at once: grids, the journal that resumes them, and their statistics."""
