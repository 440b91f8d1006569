"""Runs tests and checks on several ranks.

One process, the reporter, is pytest as the user sees it. The ranks only run what it sends them and talk to
it over sockets of their own, so it can report a rank that is blocked in MPI, or dead.
"""
