"""How many nodes `top` shows. They stand apart so that `--help` need not import the rest."""

MOST_IN_DETAIL = 10
SUMMARY_ROWS = 20
