"""Each client, written as its own documentation would have it.

A module has any of `invoke`, `ainvoke`, `agent`, `stream` and `astream`. Each takes a URL, does its set-up, and returns
a function that makes one call and returns the reply's text.
"""
