"""The caps on what a project may hold. Each is refused quickly, and by name."""

# Of one file, also after its YAML aliases are expanded.
MAX_BYTES = 64 << 20
MAX_DEPTH = 100
MAX_FLOWS = 20_000
# Characters of one value, and of a DDL, SQL or Python file.
MAX_TEXT = 1 << 20
# Keys and values of one file.
MAX_VALUES = 2_000_000
