"""Pure: the checks behind `doctor`. Each takes what was read and gives findings, and each finding has its fix."""
