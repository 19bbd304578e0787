"""Inspects and configures the hardware and the process: compilation, memory, signals and multi-host runs."""
