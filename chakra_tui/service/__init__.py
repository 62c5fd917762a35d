"""Everything that a user can ask: a module for each question, with its request and its result.

The commands, the Python API and the app only build the requests and show the results.
"""
