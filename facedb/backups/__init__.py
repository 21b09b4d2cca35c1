"""Back up, restore and verify an installation. docs/operation.md describes the format."""
