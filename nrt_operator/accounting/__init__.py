"""Pure: who holds which id, and the object that follows from it. docs/internals/accounting.md gives the rules."""
