"""The .mtess file format. docs/mtess.md is its specification."""
