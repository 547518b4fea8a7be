"""The real models that the benchmarks run, and how each is downloaded or exported."""
