"""Code objects, disassembly, control flow and the static rules."""
