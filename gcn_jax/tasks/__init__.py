"""One file for each kind of problem. A subclass of `Task` in any file of this folder is found by itself."""
