"""The process that runs one instance of a Python model.

It runs in the user's environment, so it needs only Python 3.8 and some release of NumPy. The
server's half, with the messages that the two exchange, is `src/backend/python`.
"""
