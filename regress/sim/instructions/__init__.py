"""One file for each family of instructions. Every file here that has an `INSTRUCTIONS` table is loaded."""
