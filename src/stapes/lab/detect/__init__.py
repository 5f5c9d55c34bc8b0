"""The detection bench: how well a detector finds faults after each codec. Start at `bench.bench_detect`."""
