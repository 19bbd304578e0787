"""The commands, with a module for each command or pair of commands."""
