"""Arguments and rendering. Each command is a module with `configure(parser)` and `run(arguments) -> int`."""
