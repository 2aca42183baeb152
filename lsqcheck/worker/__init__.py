"""The code that runs in the solver's own interpreter.

It must work on Python 3.8 and NumPy 1.19 with nothing else installed. So it imports only the
standard library, NumPy, and its own modules by relative name. It knows no form and no output:
arrays and outputs pass through it by name.
"""
