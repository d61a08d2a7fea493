"""One typed settings object per program, merged from flags, `NRT_*` variables and a YAML file."""
