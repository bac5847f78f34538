"""What the benchmarks measure with: stand-ins, baselines and made-up data. The tests use some of them too."""
