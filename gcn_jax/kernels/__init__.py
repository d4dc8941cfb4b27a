"""The primitives under every layer, each in a portable form and a tuned one."""
