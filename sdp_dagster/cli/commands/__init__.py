"""One file for each command, with its arguments and what it prints.

`--help` imports all of them, so each imports the code that does its work only when it runs.
"""
