"""The classifiers of the two-stage coding paper. `waveforms` and `pictures` run without PyTorch."""
