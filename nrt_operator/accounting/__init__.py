"""Pure: who holds which id, and the object that follows from it. docs/figures.md gives the rules."""
