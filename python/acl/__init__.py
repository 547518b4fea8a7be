"""pyACL: AscendCL for Python, over libascendcl.so."""
