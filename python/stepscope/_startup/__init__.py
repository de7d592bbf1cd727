"""What ``stepscope run`` puts on PYTHONPATH.

Any interpreter under the command runs these modules at its start, as top-level modules, so they
use only the standard library and little of that.
"""
